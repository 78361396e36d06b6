"""Runs each job on its input in a child, which is sent SIGKILL as it is about to make its nth write durable.

It answers with the child's exit code. The imports are paid for once, before any thread has started.
"""

import itertools
import json
import os
import signal
import sys

import sqlalchemy as sa

from endcap.shop.backup import backup
from endcap.shop.lifecycle.importing import ImportRequest, train_into
from endcap.shop.lifecycle.retraining import retrain
from endcap.shop.privacy.erasure import erase, finish_pending
from endcap.shop.shop import Shop
from endcap.shop.undoing import undo_import
from endcap.store.folder import Folder

JOBS = {
    "import": lambda path, file, replace, as_of: train_into(
        Folder(path), ImportRequest(file, replace=replace, as_of=as_of, force=True)
    ),
    "record": lambda path, events: Shop(path).record(events),
    "seal": lambda path: Shop(path).store.seal(),
    "retrain": lambda path: retrain(path, force=True),
    "undo": undo_import,
    "erase": erase,
    "finish": finish_pending,
    "backup": backup,
}


def run(job, arguments, database_url, dies_at):
    steps, fsync = itertools.count(), os.fsync

    def step(*_):
        if next(steps) == dies_at:
            os.kill(os.getpid(), signal.SIGKILL)

    os.fsync = lambda descriptor: (step(), fsync(descriptor))
    sa.event.listen(sa.Engine, "commit", step)
    if database_url:
        os.environ["ENDCAP_DATABASE_URL"] = database_url
    JOBS[job](*arguments)


if __name__ == "__main__":
    for line in sys.stdin:
        if not (child := os.fork()):
            run(**json.loads(line))
            os._exit(0)
        print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), flush=True)
