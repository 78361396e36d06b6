"""A small shop, built on the widget and the public API, that only `endcap demo` serves."""
