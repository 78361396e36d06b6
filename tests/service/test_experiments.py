import pytest

pytestmark = pytest.mark.slow


def test_an_experiment_from_creation_to_promotion(folder, in_process, eventually):
    with in_process(folder) as api:
        plan = {"name": "my test", "variants": {"b": {"model": "random"}}, "traffic": 0.5}
        assert api.call("POST", "/v1/experiments", plan, public=True).status_code == 403
        assert api.call("POST", "/v1/experiments", plan | {"metric": "joy"}).status_code == 422
        assert api.ok("POST", "/v1/experiments", plan)["state"] == "waiting"
        assert api.call("POST", "/v1/experiments", plan).status_code == 409
        path = "/v1/experiments/my test"
        eventually(lambda: (entry := api.ok("GET", path))["state"] == "running" and not entry["problem"], 120)
        assert len(api.ok("POST", f"{path}/ramp", {"traffic": 1})["stages"]) == 2
        assert {api.list(visitor_id=f"v{n}")["variant"] for n in range(40)} == {"control", "b"}
        eventually(lambda: api.ok("GET", "/v1/metrics?days=2")["recommendations"]["lists"] == 40)
        results = api.ok("GET", f"{path}/results")
        assert results["verdict"] is None and "no conversions" in results["sentence"]
        for wrong in (f"{path}/results?metric=joy", "/v1/sample-size", "/v1/metrics?days=0"):
            assert api.call("GET", wrong).status_code == 422
        assert api.call("POST", f"{path}/estimate", {}).status_code == 422
        assert api.ok("POST", f"{path}/promote", {"variant": "b"})["winner"] == "b"
        assert api.ok("GET", "/v1/placements/home")["body"] == {"model": {"name": "random"}}
        api.ok("DELETE", path)
        assert api.ok("GET", "/v1/experiments") == {"items": []}
