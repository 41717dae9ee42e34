"""What makes a valid record."""

from urllib.parse import quote

from .harness import (
    AZURE,
    BULLETS,
    COMMAND,
    HEADERS,
    INVALID,
    OAUTH,
    RECORD_KEYS,
    SECRET,
    SECRET2,
    Context,
    Record,
    check_raw,
    check_sdk,
    eq,
    has,
    true,
)


@check_raw
def id_is_generated(c: Context) -> None:
    one, two = (c.ok("POST", body=c.body())["id"] for _ in range(2))
    true(isinstance(one, str) and one and one != two, f"ids {one!r} and {two!r}")
    true(quote(one, safe="") == one, "the id is not safe in a path")


@check_sdk
def create_does_not_connect(c: Context) -> None:
    has(c.get(c.http()), connected=False, availableTools=None)
    eq(len(c.hits()), 0, "requests sent to the registered URL")


@check_raw
def name_and_transport_are_required(c: Context) -> None:
    for key in ("name", "transport"):
        c.error(INVALID, "POST", body={k: v for k, v in c.body().items() if k != key})
        c.error(INVALID, "POST", body=c.body(**{key: None}))
    for transport in ("SSE", "http"):
        c.error(INVALID, "POST", body=c.body(transport=transport))


@check_sdk
def names_are_unique(c: Context) -> None:
    name = c.name()
    first, second = c.http(name=name), c.http()
    c.refused("a duplicate name", c.stdio, name=name)
    c.refused_update("a rename onto a taken name", second, name=name)
    c.update(first, name=name)
    c.update(first, name=c.name())
    has(c.update(second, name=name), name=name)


@check_raw
def duplicate_is_409(c: Context) -> None:
    body = c.body()
    c.ok("POST", body=body)
    c.error((409,), "POST", body=body)
    c.error((409,), "PUT", f"/{c.http()}", {"name": body["name"]})


@check_raw
def null_unsets_description(c: Context) -> None:
    made = c.ok("POST", body=c.body(description=None, headers=None, authConfig=None, command=None))
    has(c.get(made["id"]), description=None)
    id_ = c.http(description="h\u00e9llo \u2603")
    has(c.update(id_, description=None), description="h\u00e9llo \u2603")  # None is never sent
    has(c.ok("PUT", f"/{id_}", {"description": None}), description=None)


@check_sdk
def http_needs_url(c: Context) -> None:
    c.refused("HTTP without url", c.create, "HTTP", command=COMMAND)
    c.error(INVALID, "PUT", f"/{c.http()}", {"url": None})


@check_sdk
def stdio_needs_command(c: Context) -> None:
    c.refused("STDIO without command", c.create, "STDIO", url=c.url)
    c.error(INVALID, "PUT", f"/{c.stdio()}", {"command": None})


@check_sdk
def stdio_clears_url(c: Context) -> None:
    id_ = c.stdio(url=c.url)
    has(c.get(id_), url=None, command=COMMAND, args=[])
    has(c.update(id_, url=c.url), url=None)
    has(c.update(c.http(), transport="STDIO", command=COMMAND), url=None, transport="STDIO")


@check_sdk
def http_clears_command_and_args(c: Context) -> None:
    has(c.get(c.http(command=COMMAND, args=["a"])), command=None, args=[], url=c.url)
    id_ = c.stdio(args=["a"])
    has(c.update(id_, transport="HTTP", url=c.url), command=None, args=[])
    has(c.update(id_, transport="STDIO", command=COMMAND), args=[])


@check_sdk
def stdio_is_always_headers(c: Context) -> None:
    config = {"tenantId": "t", "clientId": "c", "clientSecret": SECRET, "scope": "s"}
    everything: Record = {
        "description": "d",
        "url": c.url,
        "headers": HEADERS,
        "auth_type": "HEADERS",
        "auth_config": config,
        "command": COMMAND,
        "args": ["-y", "pkg"],
    }
    want: Record = {
        "url": None,
        "authType": "HEADERS",
        "authConfig": None,
        "command": COMMAND,
        "args": ["-y", "pkg"],
    }
    has(c.get(c.create("STDIO", **everything)), **want)
    has(c.update(c.http(), transport="STDIO", **everything), **want)
    has(
        c.update(c.oauth(), transport="STDIO", command=COMMAND), authType="HEADERS", authConfig=None
    )


@check_sdk
def auth_type_values_and_default(c: Context) -> None:
    has(c.get(c.http()), authType="HEADERS")
    c.error(INVALID, "POST", body=c.body(authType="BASIC"))


@check_sdk
def headers_only_with_headers_auth(c: Context) -> None:
    has(c.get(c.oauth(headers=HEADERS)), headers=None)
    id_ = c.http(headers=HEADERS)
    has(
        c.update(id_, auth_type=OAUTH, auth_config={"clientId": "c", "clientSecret": SECRET}),
        headers=None,
    )
    true(not c.update(id_, auth_type="HEADERS")["headers"], "cleared headers came back")


@check_sdk
def headers_are_returned_as_stored(c: Context) -> None:
    has(c.get(c.http(headers=HEADERS)), headers=HEADERS)


@check_sdk
def headers_are_replaced_whole(c: Context) -> None:
    id_ = c.http(headers=HEADERS)
    has(c.update(id_, headers={"X-Only": "1"}), headers={"X-Only": "1"})
    true(not c.update(id_, headers={})["headers"], "{} kept headers")
    c.update(id_, headers=HEADERS)
    has(c.ok("PUT", f"/{id_}", {"headers": None}), headers=None)


@check_sdk
def args_are_replaced_whole(c: Context) -> None:
    id_ = c.stdio(args=["a", "b"])
    has(c.update(id_, description="d"), args=["a", "b"])
    has(c.update(id_, args=["z", "two words", "z"]), args=["z", "two words", "z"])
    has(c.update(id_, args=[]), args=[])


@check_sdk
def auth_config_is_null_with_headers_auth(c: Context) -> None:
    has(c.get(c.http(auth_config={"clientId": "c", "clientSecret": SECRET})), authConfig=None)
    has(c.update(c.oauth(), auth_type="HEADERS"), authConfig=None)


@check_sdk
def oauth_needs_client_id(c: Context) -> None:
    c.refused("OAuth without authConfig", c.http, auth_type=OAUTH)
    c.refused(
        "OAuth without clientId", c.http, auth_type=OAUTH, auth_config={"clientSecret": SECRET}
    )
    id_ = c.http(auth_type=OAUTH, auth_config={"clientId": "c", "clientSecret": SECRET})
    has(c.get(id_)["authConfig"], clientId="c", scope=None, tenantId=None)


@check_sdk
def azure_needs_tenant_client_and_scope(c: Context) -> None:
    config = {"tenantId": "t", "clientId": "c", "scope": "s", "clientSecret": SECRET}
    for key in ("tenantId", "clientId", "scope"):
        c.refused(
            f"AZURE_AD without {key}",
            c.http,
            auth_type=AZURE,
            auth_config={k: v for k, v in config.items() if k != key},
        )
    has(
        c.get(c.http(auth_type=AZURE, auth_config=config))["authConfig"],
        tenantId="t",
        clientId="c",
        scope="s",
    )


@check_sdk
def auth_config_merges(c: Context) -> None:
    id_ = c.oauth()
    before = c.get(id_)["authConfig"]
    has(c.update(id_, auth_config={}), authConfig=before)
    has(c.update(id_, auth_config={"scope": "write"}), authConfig={**before, "scope": "write"})


@check_raw
def preview_and_unknown_keys_set_nothing(c: Context) -> None:
    id_ = c.oauth()
    before = c.ok("GET", f"/{id_}")["authConfig"]
    for config in (before, {"clientSecretPreview": BULLETS + "forged", "whatever": 1}):
        has(c.ok("PUT", f"/{id_}", {"authConfig": config}), authConfig=before)


@check_raw
def secret_is_never_returned(c: Context) -> None:
    body = c.body(authType=OAUTH, authConfig={"clientId": "c", "clientSecret": SECRET})
    made = c.send("POST", body=body)
    path = "/" + made.json()["data"]["id"]
    for res in (
        made,
        c.send("GET", path),
        c.send("GET", "?pageSize=100"),
        c.send("POST", body=body),
        c.send("PUT", path, {"authConfig": {"clientSecret": SECRET}}),
        c.send("PUT", path, {"authConfig": SECRET}),
        c.send("POST", body=c.body(authType=AZURE, authConfig={"clientSecret": SECRET})),
        c.send("POST", path + "/connect"),
        c.send("DELETE", path),
    ):
        true(
            SECRET[:-6] not in res.text,
            f"{res.request.method} {res.request.path_url} shows the secret",
        )


@check_sdk
def preview_is_bullets_and_last_six(c: Context) -> None:
    preview = c.get(c.oauth())["authConfig"]["clientSecretPreview"] or ""
    true(
        preview.startswith("\u2022") and preview.lstrip("\u2022") == SECRET[-6:],
        f"preview {preview!r}",
    )


@check_sdk
def secret_is_kept_or_replaced(c: Context) -> None:
    id_ = c.oauth()
    for change, secret in (
        ({"auth_config": {"clientId": "new"}}, SECRET),
        ({"auth_type": OAUTH}, SECRET),
        ({"auth_config": {"clientSecret": SECRET2}}, SECRET2),
    ):
        eq(
            (c.update(id_, **change)["authConfig"]["clientSecretPreview"] or "")[-6:],
            secret[-6:],
            f"preview after {list(change)}",
        )


@check_sdk
def auth_type_change_needs_a_new_secret(c: Context) -> None:
    id_, config = c.oauth(), {"tenantId": "t", "clientId": "c", "scope": "s"}
    c.refused_update(
        "an authType change without a secret", id_, auth_type=AZURE, auth_config=config
    )
    out = c.update(id_, auth_type=AZURE, auth_config={**config, "clientSecret": SECRET2})
    eq(out["authConfig"]["clientSecretPreview"][-6:], SECRET2[-6:], "preview")
    c.update(id_, auth_type="HEADERS")
    c.refused_update("reviving a discarded secret", id_, auth_type=AZURE, auth_config=config)


@check_raw
def null_clears_auth_config(c: Context) -> None:
    has(c.ok("PUT", f"/{c.oauth()}", {"authType": "HEADERS", "authConfig": None}), authConfig=None)


@check_raw
def record_has_every_key(c: Context) -> None:
    for id_ in (c.http(), c.stdio(), c.oauth()):
        for record in (c.ok("GET", f"/{id_}"), c.ok("PUT", f"/{id_}", {"description": "d"})):
            eq(RECORD_KEYS - set(record), set(), "missing keys")
            true(
                isinstance(record["args"], list) and record["connected"] is False,
                "args or connected",
            )
