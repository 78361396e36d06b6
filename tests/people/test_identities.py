"""One set of rules says which names are one person, for a request and for whole tables."""

import polars as pl
from hypothesis import given, settings
from hypothesis import strategies as st

from endcap.data.identities import ALIAS_SCHEMA, Identities, Names, names_of
from endcap.data.tables import Tables

USERS, ALIASES = ["ada", "bob", "cy"], ["email:1", "email:2", "email:3"]


@settings(max_examples=40, derandomize=True, deadline=None)
@given(st.sets(st.tuples(st.sampled_from(ALIASES), st.sampled_from(USERS))), st.sampled_from(USERS + ALIASES))
def test_a_request_and_a_table_agree(pairs, name):
    identities = Identities.of(Tables(identities=pl.DataFrame(sorted(pairs), ALIAS_SCHEMA, orient="row")))
    names = names_of(
        name,
        lambda alias: [user for each, user in pairs if each == alias],
        lambda user: [alias for alias, each in pairs if each == user],
    )

    assert names[0] == identities.customers(pl.Series([name]))[0]
    assert set(names) == identities.all_names(Names(frozenset([name]))).users


def test_a_shared_address_or_browser_is_nobodys(shop):
    sign_ins = [
        ("ada", "home", "family@x.example"),
        ("bob", "home", "family@x.example"),
        ("ada", "phone", "a@x.example"),
    ]
    shop.record([{"user_id": u, "visitor_id": v, "email": e, "item_id": "tea1"} for u, v, e in sign_ins])
    own = shop.people.name("A@x.example")

    assert shop.people.all_names(Names(frozenset([own]))) == Names(
        frozenset(["ada", own]), frozenset(["phone"])
    )
    assert shop.recommend("family@x.example", placement="buy_again").item_ids == []
