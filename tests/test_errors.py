from endcap.errors import did_you_mean


def test_a_name_in_capitals_gets_a_suggestion():
    assert did_you_mean("ALS", iter(["als", "ease"])) == " Did you mean 'als'?"
    assert did_you_mean("QQQ", ["als", "ease"]) == ""
