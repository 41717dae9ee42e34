"""Updating, deleting and connecting."""

from .harness import (
    AZURE,
    BULLETS,
    COMMAND,
    HEADERS,
    INVALID,
    OAUTH,
    SECRET,
    SECRET2,
    Context,
    check_raw,
    check_sdk,
    eq,
    has,
    true,
)

# Update and delete


@check_sdk
def update_is_partial(c: Context) -> None:
    for id_ in (
        c.http(description="d", headers=HEADERS),
        c.oauth(description="d"),
        c.stdio(args=["a"]),
    ):
        before, name = c.get(id_), c.name()
        eq(c.update(id_, name=name), {**before, "name": name}, "record")


@check_sdk
def merged_result_must_be_valid(c: Context) -> None:
    id_ = c.http()
    c.refused_update("STDIO without command", id_, transport="STDIO", description="must not stick")
    c.refused_update("OAuth without credentials", id_, auth_type=OAUTH)
    c.update(id_, transport="STDIO", command=COMMAND)
    c.refused_update("HTTP with only its cleared url", id_, transport="HTTP")


@check_sdk
def update_resets_connected(c: Context) -> None:
    id_, _ = c.connected()
    c.refused_update("STDIO without command", id_, transport="STDIO")
    has(c.get(id_), connected=True)
    has(c.update(id_, description="d"), connected=False)
    c.call("connect", id_)
    has(c.update(id_, description="d"), connected=False)


@check_sdk
def update_keeps_tools(c: Context) -> None:
    id_, out = c.connected()
    has(c.update(id_, url=c.url), availableTools=out["availableTools"])
    has(c.update(id_, transport="STDIO", command=COMMAND), availableTools=out["availableTools"])


@check_sdk
def delete_is_permanent(c: Context) -> None:
    name = c.name()
    id_ = c.http(name=name)
    eq(c.call("delete", id_), {"id": id_}, "result")
    for method in ("get", "update", "connect", "delete"):
        c.refused(f"{method} after delete", c.call, method, id_)
    true(id_ not in [row["id"] for row in c.listing()], "still listed")
    true(c.http(name=name) != id_, "the id was reused")


# Connect


@check_sdk
def connect_succeeds(c: Context) -> None:
    has(c.connected()[1], connected=True, error=None)


@check_sdk
def failed_connect_is_not_an_error(c: Context) -> None:
    for id_ in (c.http(), c.stdio()):
        for out in (c.call("connect", id_), c.ok("POST", f"/{id_}/connect")):
            has(out, connected=False, availableTools=[])
            true(isinstance(out["error"], str) and out["error"], "no error text")
        has(c.get(id_), connected=False)


@check_sdk
def outcome_is_stored(c: Context) -> None:
    id_, out = c.connected()
    has(c.get(id_), connected=True, availableTools=out["availableTools"])
    eq(
        [row["connected"] for row in c.listing() if row["id"] == id_],
        [True],
        "connected in the list",
    )
    c.call("connect", id_)
    eq(
        len(c.get(id_)["availableTools"]),
        len(out["availableTools"]),
        "tools after a second connect",
    )


@check_raw
def tools_have_every_key(c: Context) -> None:
    id_, _ = c.connected()
    for tool in (
        c.ok("POST", f"/{id_}/connect")["availableTools"] + c.ok("GET", f"/{id_}")["availableTools"]
    ):
        eq({"name", "description", "inputSchema", "annotations"} - set(tool), set(), "missing keys")
        true(isinstance(tool["inputSchema"], dict), "inputSchema is not an object")


@check_raw
def static_headers_are_sent(c: Context) -> None:
    c.call("connect", c.http(headers=HEADERS))
    true(c.hits(), "connect sent nothing to the registered URL")
    for headers in c.hits():
        eq({key: headers.get(key) for key in HEADERS}, HEADERS, "headers")
        true(c.key not in str(headers), "the project key was forwarded")


# Where the hosted service is not documented


@check_sdk
def failed_first_connect_leaves_tools_null(c: Context) -> None:
    id_ = c.http()
    c.call("connect", id_)
    has(c.get(id_), availableTools=None)


@check_sdk
def failed_connect_keeps_tools(c: Context) -> None:
    id_, out = c.connected()
    c.update(id_, url=c.url)
    has(c.call("connect", id_), connected=False, availableTools=[])
    has(c.get(id_), connected=False, availableTools=out["availableTools"])


@check_sdk
def stdio_drops_all_authentication(c: Context) -> None:
    has(c.get(c.stdio(headers=HEADERS)), headers=None)
    has(c.get(c.stdio(auth_type=AZURE)), authType="HEADERS", authConfig=None)


@check_sdk
def short_secrets_show_no_tail(c: Context) -> None:
    for secret in ("abc", "abcdef", "abcdefghijk"):
        has(c.get(c.oauth(secret))["authConfig"], clientSecretPreview=BULLETS)
    for secret in ("abcdefghijkl", "abcdef" + "\u00e9\u2603" * 3):
        has(c.get(c.oauth(secret))["authConfig"], clientSecretPreview=BULLETS + secret[-6:])


@check_sdk
def secret_is_required(c: Context) -> None:
    c.refused("OAuth without a secret", c.oauth, None)
    c.refused("an empty secret", c.oauth, "")


@check_raw
def nulls_on_update(c: Context) -> None:
    id_ = c.oauth()
    for body in (
        {"authConfig": None},
        {"name": None},
        {"transport": None},
        {"authType": None},
        {"authConfig": {"clientId": None}},
    ):
        c.error(INVALID, "PUT", f"/{id_}", body)
    out = c.ok("PUT", f"/{id_}", {"authConfig": {"scope": None, "clientSecret": None}})[
        "authConfig"
    ]
    eq(out, {"clientId": "cid", "clientSecretPreview": BULLETS + SECRET[-6:]}, "authConfig")
    has(c.ok("PUT", f"/{c.stdio(args=['a'])}", {"args": None}), args=[])


@check_sdk
def auth_type_change_keeps_other_fields(c: Context) -> None:
    out = c.update(
        c.oauth(), auth_type=AZURE, auth_config={"tenantId": "t", "clientSecret": SECRET2}
    )
    has(out["authConfig"], clientId="cid", scope="read")


@check_raw
def paging_bounds(c: Context) -> None:
    for query in ("pageSize=101", "pageSize=0", "page=0", "page=-1", "page=x", "page=1.5"):
        c.error(INVALID, "GET", "?" + query)
    has(c.ok("GET", "?page=100000"), mcpServers=[], page=100000)


@check_sdk
def names_are_case_sensitive_and_sorted_without_case(c: Context) -> None:
    for tail in ("b", "C", "a", "B"):
        c.http(name=c.tag + tail)
    eq([r["name"][-1] for r in c.listing() if r["name"].startswith(c.tag)], list("aBbC"), "order")


@check_raw
def unusable_values_are_refused(c: Context) -> None:
    for wrong in (
        {"name": ""},
        {"name": "  "},
        {"url": ""},
        {"url": "not a url"},
        {"url": c.url.replace("http:", "ftp:")},
        {"transport": "STDIO", "command": ""},
        {"headers": {"bad name": "v"}},
        {"headers": {"X-A": "a\r\nb"}},
    ):
        c.error(INVALID, "POST", body=c.body(**wrong))


@check_raw
def empty_update_and_whole_record_round_trip(c: Context) -> None:
    for id_ in (c.http(headers=HEADERS), c.oauth(), c.stdio(args=["a"])):
        before = c.ok("GET", f"/{id_}")
        for body in ({}, before, {"id": "x", "connected": True, "availableTools": []}):
            eq(c.ok("PUT", f"/{id_}", body), before, "record")
