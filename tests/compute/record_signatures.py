"""Writes kernels/signatures.json from a default training. Run it after adding a kernel or changing one's arguments."""

import json
import pkgutil
from importlib import import_module
from tempfile import TemporaryDirectory

from numba import types
from numba.core.dispatcher import Dispatcher

import endcap
from endcap import kernels
from endcap.compute.precompile import SIGNATURES, name_of, type_of, with_callees
from endcap.simulation.synthetic import SyntheticShop


def written(given):
    if isinstance(given, types.BaseTuple):
        return [written(each) for each in given]
    if isinstance(given, types.Array):
        return f"{written(given.dtype)}[{given.ndim}]"
    return "boolean" if given == types.boolean else str(given)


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
    lines = []
    for kernel in sorted(used.difference(*(with_callees(each) - {each} for each in used)), key=name_of):
        signatures = [[written(each) for each in signature] for signature in kernel.signatures]
        assert [tuple(map(type_of, each)) for each in signatures] == kernel.signatures, kernel.signatures
        lines.append(f'"{name_of(kernel)}": {json.dumps(signatures)}')
    SIGNATURES.write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    main()
