"""A product's price, stock and availability, from those of its variants."""

import polars as pl


def summed_up(variants: pl.DataFrame) -> pl.DataFrame:
    """One row a product: available while any variant is, from its lowest price on offer."""
    available, stock, price = pl.col("available"), pl.col("stock"), pl.col("price")
    return variants.group_by("item_id", maintain_order=True).agg(
        price=pl.coalesce(price.filter(available.fill_null(True)).min(), price.min()),
        # One variant that is not counted leaves the total unknown.
        stock=pl.when(stock.null_count() == 0).then(stock.clip(0).sum()),
        available=available.any(ignore_nulls=False),
    )
