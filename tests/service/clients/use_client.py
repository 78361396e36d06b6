"""A shop's server, written against the generated Python client. Arguments: the service's address and key."""

import json
import sys

from shop_client import AuthenticatedClient
from shop_client.api.events import record_events
from shop_client.api.experiments import create_experiment
from shop_client.api.lists import recommend
from shop_client.api.rules import save_rule
from shop_client.models import EventsRequest, ListRequest, NewExperiment, RuleBody

with AuthenticatedClient(sys.argv[1], sys.argv[2], httpx_args={"trust_env": False}) as client:
    first = recommend.sync(client=client, body=ListRequest(n=3))
    blocked = first.items[0].item_id
    view = {"event": "view", "visitor_id": "from-python", "item_id": blocked}
    receipt = record_events.sync(client=client, body=EventsRequest.from_dict({"events": [view]}))
    save_rule.sync("python", client=client, body=RuleBody.from_dict({"action": "block", "items": [blocked]}))
    second = recommend.sync(client=client, body=ListRequest(n=3))
    refused = create_experiment.sync(client=client, body=NewExperiment(name="nothing to compare"))

listed = [item.item_id for item in second.items]
print(
    json.dumps(
        {"blocked": blocked, "accepted": receipt.accepted, "listed": listed, "error": refused.error.code}
    )
)
