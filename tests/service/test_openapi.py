import pytest
from hypothesis import HealthCheck, Phase, given, settings

pytestmark = pytest.mark.slow

EXAMPLES = 4


def test_every_operation_is_described(api):
    document = api.http.get("/openapi.json").json()
    operations = [each for path in document["paths"].values() for each in path.values()]

    assert len({each["operationId"] for each in operations}) == len(operations)
    for operation in operations:
        assert operation["description"] and operation["tags"]
        for status, answer in operation["responses"].items():
            if status != "204":
                (content,) = answer["content"].values()
                assert content["schema"], (operation["operationId"], status)
                assert int(status) < 400 or content["schema"]["$ref"].endswith("/ErrorResponse")


def test_no_two_schemas_share_a_name(api):
    schemas = api.http.get("/openapi.json").json()["components"]["schemas"]

    assert [name for name, schema in schemas.items() if "__" in name or schema["title"] != name] == []


def test_schemathesis_finds_no_fault_and_no_undocumented_answer(folder, in_process, monkeypatch, tmp_path):
    schemathesis = pytest.importorskip("schemathesis")
    from schemathesis.specs.openapi.checks import response_schema_conformance, status_code_conformance

    monkeypatch.chdir(tmp_path)  # for its cache
    with in_process(folder) as api:
        schema = schemathesis.openapi.from_dict(api.http.get("/openapi.json").json())

        def fuzz(operation, mode):
            @settings(max_examples=EXAMPLES, phases=[Phase.generate], suppress_health_check=list(HealthCheck))
            @given(operation.as_strategy(generation_mode=mode))
            def attempt(case):
                sent = case.as_transport_kwargs(base_url=str(api.http.base_url))
                content = {name: sent[name] for name in ("params",) if sent.get(name)}
                answer = api.call(case.method, sent["url"], sent.get("json"), **content)
                assert answer.status_code < 500, answer.text
                case.validate_response(answer, checks=[status_code_conformance, response_schema_conformance])

            attempt()

        for result in schema.get_all_operations():
            if not result.ok().path.endswith("/retrain"):  # it takes no input, and starts a process
                fuzz(result.ok(), schemathesis.GenerationMode.POSITIVE)
                if result.ok().body:
                    fuzz(result.ok(), schemathesis.GenerationMode.NEGATIVE)
