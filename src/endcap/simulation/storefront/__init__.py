"""A small shop, built on the widget and the public API, that only `endcap demo` serves."""

SIMULATED = "simulated"  # a file in the folder of a shop whose traffic is made up
