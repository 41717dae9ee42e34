"""Keys, envelopes and lists."""

import json
import uuid

from confident_ai.types import ConfidentApiError

from .harness import (
    HEADERS,
    INVALID,
    RECORD_ROUTES,
    SECRET,
    SUMMARY_KEYS,
    Context,
    check_raw,
    check_sdk,
    eq,
    has,
    true,
)

# Wire


@check_raw
def key_is_required(c: Context) -> None:
    id_ = c.http()
    for key in (None, "not-a-real-key"):
        c.error((401,), "GET", key=key)
        c.error((401,), "POST", body=c.body(), key=key)
        for method, tail, body in RECORD_ROUTES:
            c.error((401,), method, f"/{id_}{tail}", body, key=key)
    c.get(id_)


@check_sdk
def unknown_id_raises_the_sdk_error(c: Context) -> None:
    for method in ("get", "update", "delete", "connect"):
        c.refused(f"{method} of an unknown id", c.call, method, str(uuid.uuid4()))


@check_raw
def unknown_id_is_404(c: Context) -> None:
    for id_ in (uuid.uuid4(), "no-such-id"):
        for method, tail, body in RECORD_ROUTES:
            c.error((404,), method, f"/{id_}{tail}", body)


@check_raw
def every_error_is_enveloped(c: Context) -> None:
    for text in ("{broken", "[]", ""):
        c.error(INVALID, "POST", text=text)
    for wrong in ({"name": 7}, {"headers": {"a": 1}}, {"args": "x"}, {"authConfig": "x"}):
        c.error(INVALID, "POST", body=c.body(**wrong))
    c.error((404,), "GET", root="/v2/no-such-route")
    c.error((404, 405), "PATCH", f"/{c.http()}", {})


@check_raw
def success_is_200_and_not_deprecated(c: Context) -> None:
    res = c.send("POST", body=c.body())
    eq(res.status_code, 200, "status of create")
    true(not res.json().get("deprecated"), "deprecated is set")
    c.ok("DELETE", "/" + res.json()["data"]["id"])


# List


@check_raw
def projects_are_isolated(c: Context) -> None:
    other, name = c.other_project_key(), c.name()
    id_ = c.http(name=name)
    for method, tail, body in RECORD_ROUTES:
        c.error((404,), method, f"/{id_}{tail}", body, key=other)
    true(
        id_ not in json.dumps(c.ok("GET", "?pageSize=100", key=other)), "listed in another project"
    )
    twin = c.ok("POST", body=c.body(name=name), key=other)["id"]
    c.ok("DELETE", f"/{twin}", key=other)


@check_sdk
def pages_partition_the_project(c: Context) -> None:
    before = c.call("list")["totalMcpServers"]
    for _ in range(5):
        c.http()
    rows = c.listing()
    eq(len(rows), before + 5, "rows")
    for page in (1, 2, 3):
        has(
            c.call("list", page=page, page_size=2),
            mcpServers=rows[2 * page - 2 : 2 * page],
            totalMcpServers=before + 5,
            page=page,
            pageSize=2,
        )


@check_sdk
def ordered_by_name(c: Context) -> None:
    ids = {tail: c.http(name=c.tag + tail) for tail in "cadb"}
    c.update(ids["a"], name=c.tag + "z")
    eq([r["name"][-1] for r in c.listing() if r["name"].startswith(c.tag)], list("bcdz"), "order")


@check_sdk
def paging_defaults_and_limit(c: Context) -> None:
    for _ in range(26):
        c.http()
    out = c.call("list")
    has(out, page=1, pageSize=25)
    eq(len(out["mcpServers"]), 25, "rows on the default page")
    has(c.call("list", page_size=100), pageSize=100)
    try:
        true(c.call("list", page_size=101)["pageSize"] <= 100, "pageSize 101 was honoured")
    except ConfidentApiError:
        pass


@check_raw
def summaries_hold_no_configuration(c: Context) -> None:
    ids = [c.http(headers=HEADERS, description="d"), c.oauth(), c.stdio(args=["private-arg"])]
    rows = []
    for page in range(1, c.ok("GET")["totalMcpServers"] // 100 + 2):
        rows += [
            r for r in c.ok("GET", f"?page={page}&pageSize=100")["mcpServers"] if r["id"] in ids
        ]
    eq(len(rows), 3, "rows")
    for row in rows:
        true(SUMMARY_KEYS <= set(row), f"missing keys {SUMMARY_KEYS - set(row)}")
        eq(
            set(row) & {"headers", "authConfig", "command", "args"},
            set(),
            "configuration in a summary",
        )
        has(c.get(row["id"]), **{key: row[key] for key in SUMMARY_KEYS})
    for needle in ("static-token-one", SECRET[-6:], "private-arg"):
        true(needle not in json.dumps(rows), f"the list shows {needle}")
