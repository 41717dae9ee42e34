"""Projects and their keys."""

from .harness import Context, check_raw, eq, true


@check_raw
def a_project_can_be_read_and_changed(c: Context) -> None:
    c.other_project_key()
    id_, projects = c.projects[0], c.sdk.projects
    true(id_ in [project.id for project in projects.list().projects], "not listed")
    eq(projects.update(id_, description="d").description, "d", "description")
    eq(projects.get(id_).organization_id, c.sdk.whoami().id, "organization")


@check_raw
def a_key_works_from_its_issue_to_its_revocation(c: Context) -> None:
    c.other_project_key()
    project = c.sdk.project(c.projects[0])
    key = project.create_api_key("k", expires_in_days=1)
    c.ok("GET", key=key.value)
    eq(project.list_api_keys().api_keys[0].id, key.id, "newest key")
    true(project.get_api_key(str(key.id)).value != key.value, "the value is shown again")
    eq(project.update_api_key(str(key.id), False).valid, False, "valid")
    c.error((401,), "GET", key=key.value)
    eq(project.delete_api_key(str(key.id)).id, key.id, "deleted key")


@check_raw
def a_key_is_rotated_at_once_or_with_a_grace_period(c: Context) -> None:
    c.other_project_key()
    project = c.sdk.project(c.projects[0])
    key = project.create_api_key("k")
    pending = project.rotate_api_key(str(key.id), grace_period_in_hours=1)
    eq(pending.id, key.id, "id")
    true(pending.rotates_at is not None, "no end of the grace period")
    c.ok("GET", key=key.value)
    c.ok("GET", key=str(pending.shadow_value))
    rotated = project.rotate_api_key(str(key.id), expires_in_days=1)
    c.ok("GET", key=rotated.value)
    c.error((401,), "GET", key=key.value)
    c.error((401,), "GET", key=str(pending.shadow_value))
