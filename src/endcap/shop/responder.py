"""Lists for shoppers: filled with their live state, passed through the experiments, named and logged."""

import os
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from endcap.engine.pages import page
from endcap.engine.requests import Recommendations, Request
from endcap.experiments.live.bandits import Bandits
from endcap.experiments.live.serving import Served, Serving
from endcap.history.served_log import ServedLog
from endcap.shop.live.loader import Loader
from endcap.shop.live.overlay import Overlay
from endcap.store.link import StoreLink

Body = dict[str, Any]

_STALE = "The store cannot be reached, so this list may not reflect the latest events and stock."


class Responder:
    def __init__(self, loader: Loader, link: StoreLink, bandits: Bandits, log: ServedLog) -> None:
        self._loader, self._link, self._bandits, self._log = loader, link, bandits, log

    def serving(self, request: Request, overlay: Overlay | None = None) -> Serving:
        """Fills the request."""
        overlay = overlay or self._loader.answering()
        return Serving(overlay.running, self._bandits, overlay.version, overlay.fill(request), request)

    def answer(self, request: Request, serving: Serving) -> Recommendations:
        answer = serving.served[0].answer if serving.served else serving.answer((request,))[0]
        if self._link.error:
            answer.notes += (_STALE,)
        return answer

    def page(self, name: str, request: Request) -> tuple[list[Recommendations], Serving]:
        serving = self.serving(request)
        return page(serving, name, request), serving  # type: ignore[arg-type]

    def respond(self, requests: Sequence[Request]) -> list[Body | Exception]:
        """A body, or its own error, for each. Alike requests share one pass through the pipeline."""
        overlay = self._loader.answering()
        trials, servings, alike = overlay.running, {}, defaultdict(list)
        outcomes: dict[int, Body | Exception] = {}
        for at, request in enumerate(requests):
            try:
                placement = request.chosen_placement
                is_plain = placement not in trials.comparing and placement not in trials.exploring
                servings[at] = self.serving(request, overlay)
            except Exception as error:
                outcomes[at] = error
            else:
                if is_plain:
                    alike[placement, request.n].append(at)
        for (placement, _), places in alike.items():
            if len(places) > 1:
                with suppress(Exception):  # asked again one by one, only the faulty request fails
                    strategy = trials.engine.pipeline(placement).model.name
                    answers = trials.engine.answer([requests[at] for at in places])
                    for at, answer in zip(places, answers, strict=True):
                        servings[at].served.append(Served(answer, strategy))
        for at, serving in servings.items():
            try:
                (outcomes[at],) = self.bodies([self.answer(requests[at], serving)], serving)
            except Exception as error:
                outcomes[at] = error
        return [outcomes[at] for at in range(len(requests))]

    def bodies(self, shown: Sequence[Recommendations], serving: Serving) -> list[Body]:
        """A row that a page leaves out is logged if it is an exposure, or variants would differ in who is counted."""
        bodies = []
        for served in serving.served:
            name, answer = os.urandom(16).hex(), served.answer
            if is_shown := any(answer is each for each in shown):
                bodies.append({"recommendation_id": name, **answer.to_dict()})
                if served.experiment and answer.trusted:
                    bodies[-1].update(experiment=served.experiment, variant=served.variant)
            if self._link.is_watched and (is_shown or served.experiment):
                self._log.add(serving.logged(served, name))
        if self._link.is_watched:
            self._log.join(serving.memberships())
        return bodies
