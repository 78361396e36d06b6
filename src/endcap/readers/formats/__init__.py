"""The exports that endcap knows by sight. The first that recognises a file reads it."""

from endcap.readers.formats import (
    analytics,
    merchant,
    research,
    shopify_orders,
    shopify_products,
    tables,
    woocommerce_orders,
    woocommerce_products,
)

SHEET_FORMATS = (
    shopify_orders.ORDERS,
    shopify_products.INVENTORY,
    shopify_products.TRANSLATIONS,
    shopify_products.PRODUCTS,
    woocommerce_products.PRODUCTS,
    merchant.FEED,
    *research.FORMATS,
    *tables.FORMATS,
)
RECORD_FORMATS = (
    shopify_orders.API_REFUNDS,
    woocommerce_orders.API_ORDERS,
    shopify_orders.API_ORDERS,
    shopify_products.API_PRODUCTS,
    woocommerce_products.API_PRODUCTS,
    analytics.GA4,
    analytics.SEGMENT,
)
