"""Writes kernels/signatures.json from a default training. Run it after adding a kernel or changing one's arguments."""

import json
import pkgutil
from importlib import import_module
from tempfile import TemporaryDirectory

from numba import types
from numba.core.dispatcher import Dispatcher

import endcap
from endcap import kernels
from endcap.compute.precompile import SIGNATURES, name_of, type_of
from endcap.simulation.synthetic import SyntheticShop


def written(given):
    if isinstance(given, types.BaseNamedTuple):
        named = given.instance_class
        return {f"{named.__module__}:{named.__name__}": [written(each) for each in given]}
    if isinstance(given, types.BaseTuple):
        return [written(each) for each in given]
    if isinstance(given, types.Array):
        return f"{'' if given.mutable else 'const '}{written(given.dtype)}[{given.ndim}]"
    return "boolean" if given == types.boolean else str(given)


def with_callees(kernel):
    named = map(kernel.py_func.__globals__.get, kernel.py_func.__code__.co_names)
    return {kernel}.union(*(with_callees(each) for each in named if isinstance(each, Dispatcher)))


def grouped(entries):
    """Kernels that reach the same one stay together. The longest in bytecode come first."""
    groups = []
    for kernel in sorted(entries, key=name_of):
        members, reached = [kernel], with_callees(kernel)
        for linked in [group for group in groups if group[1] & reached]:
            groups.remove(linked)
            members, reached = linked[0] + members, linked[1] | reached
        groups.append((members, reached))
    groups.sort(key=lambda group: -sum(len(each.py_func.__code__.co_code) for each in group[1]))
    return [members for members, _ in groups]


def signatures_of(kernel):
    signatures = [[written(each) for each in signature] for signature in kernel.signatures]
    assert [tuple(map(type_of, each)) for each in signatures] == kernel.signatures, kernel.signatures
    return signatures


def main():
    with TemporaryDirectory() as scratch:
        files = SyntheticShop(events=24_000).write(scratch)
        with endcap.Shop.train(f"{scratch}/shop", *files) as shop:
            shop.warm()
    modules = [
        import_module(each.name) for each in pkgutil.walk_packages(kernels.__path__, "endcap.kernels.")
    ]
    used = {each for module in modules for each in vars(module).values() if isinstance(each, Dispatcher)}
    used = {kernel for kernel in used if kernel.signatures}
    entries = used.difference(*(with_callees(each) - {each} for each in used))
    lines = [json.dumps({name_of(each): signatures_of(each) for each in group}) for group in grouped(entries)]
    SIGNATURES.write_text("[\n" + ",\n".join(lines) + "\n]\n")


if __name__ == "__main__":
    main()
