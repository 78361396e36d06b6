"""The exports that endcap knows by sight. The first that recognises a file reads it."""

from endcap.readers.formats import ga4, merchant, research, segment, shopify, woocommerce

SHEET_FORMATS = (
    shopify.ORDERS,
    shopify.PRODUCTS,
    woocommerce.PRODUCTS,
    merchant.FEED,
    *research.FORMATS,
)
RECORD_FORMATS = (
    shopify.API_REFUNDS,
    woocommerce.API_ORDERS,
    shopify.API_ORDERS,
    shopify.API_PRODUCTS,
    woocommerce.API_PRODUCTS,
    ga4.EVENTS,
    segment.EVENTS,
)
