"""Platforms whose exports are plain tables. All that is particular to one is data: its headers and its codes.

Each is read by the common rules, with the common headers where it names none.
"""

from collections.abc import Mapping, Sequence
from typing import Literal

from endcap.data.tables import Subject
from endcap.readers.formats.base import SheetFormat
from endcap.readers.headers.vocabulary import COMMON


def _platform(
    name: str,
    subject: Subject,
    signs: str,
    columns: Mapping[str, str],
    *,
    codes: Mapping[str, Mapping[str, str]] | None = None,
    rewrites: Sequence[tuple[str, str, str]] = (),
    same: Mapping[str, str] | None = None,
    date_order: Literal["dmy", "mdy"] | None = None,
    attributes: str = "",
    lists: str = "",
) -> SheetFormat:
    """`signs` are sets of headers, between semicolons, of which a file needs one whole. A blank column is not read."""
    sets = [each.split(",") for each in signs.split(";")]
    return SheetFormat(
        name,
        subject,
        lambda sheet: any(sheet.has(*headers) for headers in sets),
        {name: headers for name, headers in {**COMMON[subject], **columns}.items() if headers},
        attributes=attributes,
        plain=True,
        codes=codes or {},
        rewrites=rewrites,
        same=same or {},
        date_order=date_order,
        lists=lists,
    )


_MAGENTO_VISIBILITY = {"1": "not visible individually", "2": "catalog", "3": "search", "4": "visible"}
# As installed. A shop's own states are numbered after these, and are reported as unknown.
_PRESTASHOP_STATES = {str(code): "placed" for code in range(1, 13)} | {
    "6": "cancelled",
    "7": "refunded",
    "8": "failed",
}
_ODOO_LINE = "order_line/product_id"

FORMATS = (
    _platform(
        "Magento products",
        "items",
        "sku, product_online; sku, attribute_set_code; sku, _attribute_set",
        {
            "item_id": "sku",
            "sku": "",
            "category": "categories; _category",
            "row_type": "",
            "published": "product_online; status",
            "market": "store_view_code; _store",
            "image_url": "base_image; image",
            "options": "additional_attributes",
            "tracked": "",  # is_in_stock has the last word
        },
        codes={"published": {"2": "draft"}, "visibility": _MAGENTO_VISIBILITY},
        rewrites=[("category", r"(^|,)Default Category(/|,|$)", "$1"), ("category", "/", " > ")],
        attributes=r"^(colou?r|size|material|gender|weight|country_of_manufacture)$",
    ),
    _platform(
        "Magento orders",
        "events",
        "increment_id, grand_total; parent_item_id, qty_ordered",
        {"category": ""},
        codes={"status": {"closed": "refunded"}},
    ),
    _platform(
        "PrestaShop orders",
        "events",
        "id_order, current_state, date_add",
        {"order_id": "id_order", "timestamp": "date_add", "status": "current_state"},
        codes={"status": _PRESTASHOP_STATES},
        lists="orders",
    ),
    _platform(
        "PrestaShop combinations",
        "items",
        "Product ID, Attribute (Name:Type:Position)",
        {"item_id": "Product ID", "sku": "Reference", "price": "", "price_change": "Impact on price"},
        attributes="^$",
        lists="variants",
    ),
    _platform(
        "PrestaShop products",
        "items",
        "Active (0/1); Price tax excluded, Reference",
        {
            "item_id": "Product ID; ID",
            "sku": "Reference #, Reference",
            "price": "Price tax included; Price tax excluded; Price",  # "Unit price" is that of a kilo or a litre
            "cost": "Wholesale price, Cost price",
            "image_url": "Image URLs",
            "created_at": "",
            "discontinued": "",
        },
        rewrites=[("image_url", ",.*", "")],
        attributes="^(condition|weight|supplier)$",
    ),
    _platform(
        "BigCommerce orders",
        "events",
        "Order ID, Order Status, Total Shipped, Product Details",
        {},
        codes={"item_id": {"0": ""}, "user_id": {"0": ""}},
    ),
    _platform(
        "BigCommerce products",
        "items",
        "Item Type, Product Code/SKU; Item, ID, SKU, Options",
        {
            "row_type": "Item Type; Item",
            "item_id": "Product ID; ID",
            "sku": "Product Code/SKU; SKU",
            "title": "Product Name; Name",
            "category": "Category",  # the newer export's "Categories" are only ids
            "compare_at_price": "Retail Price",
            "available": "",  # "Product Availability" is a line of text for the page
            "options": "Options",
            "image_url": "Product Image URL - 1; Internal Image URL (Export); Product Image File - 1",
            "tags": "Search Keywords",
        },
        rewrites=[
            ("category", "/", " > "),
            ("category", ";", ", "),
            ("options", r"\s*Type=\w+\|Name=([^|]*)\|Value=", ",$1="),
            ("options", r"\[[^\]]*\]", ""),
        ],
        attributes="^(product )?(condition|weight)$",
    ),
    _platform(
        "Shopware products",
        "items",
        "product_number, price_gross; product_number, price_net",
        {"item_id": "id", "sku": "product_number", "category": "", "image_url": "cover_media_url"},
        attributes="^$",
    ),
    _platform(
        "Odoo orders",
        "events",
        f"{_ODOO_LINE}; {_ODOO_LINE}/id; {_ODOO_LINE}/.id; Order Lines/Product; Order Lines/Quantity",
        {
            "order_id": "Order Reference; Order Ref; name; id",
            "title": f"Order Lines/Product/Name; Order Lines/Product; {_ODOO_LINE}/name; order_line/name",
        },
        codes={"status": {"sent": "quotation"}},
    ),
    _platform(
        "Square items",
        "items",
        "Token, Item Name, Variation Name",
        {
            "item_id": "Item Name",  # the export has no id for an item, only for each of its variations
            "variant_id": "Token",
            "category": "Categories; Category; Reporting Category",
            "visibility": "Square Online Item Visibility; Visibility",
            "row_type": "",
            "sale_price": "Online Sale Price",
            "cost": "Default Unit Cost",
        },
        codes={"price": {"variable": ""}},
        same={"title": "Item Name"},
        attributes="^variation name$",
    ),
    _platform(
        "Square item sales",
        "events",
        "Time Zone, Item, Price Point Name",
        {"user_id": "Customer ID", "device": ""},
    ),
    _platform(
        "Toast item selections",
        "events",
        "Item Selection Id, Master Id, Menu Item",
        {"line_id": "Item Selection Id", "price": "", "line_total": "Net Price", "category": "Menu Group"},
        date_order="mdy",
    ),
    _platform(
        "Wix products",
        "items",
        "handleId, fieldType; handle, fieldType",
        {
            "category": "collection; categorySlugs",
            "description": "description; plainDescription",
            "compare_at_price": "strikethroughPrice",
            "price_change": "surcharge",
            "discount": "discountValue",
            "discount_type": "discountMode",
        },
        rewrites=[("category", ";", ", ")],
        attributes="^(ribbon|weight)$",
    ),
    _platform(
        "Squarespace products",
        "items",
        "Product ID [Non Editable], Variant ID [Non Editable]",
        {
            "category": "Categories",
            "row_type": "",
            "is_reduced": "On Sale",
            "image_url": "Hosted Image URLs",
            "url": "",  # "Product URL" is only the last part of one
        },
        rewrites=[("image_url", r"(?s)\s.*", ""), ("category", r"(^|, )/", "$1"), ("category", "/", " > ")],
        attributes="^weight$",
    ),
    _platform(
        "Etsy order items",
        "events",
        "Sale Date, Item Name, Listing ID; Sale Date, Item Name, Buyer, Coupon Code",
        {},
        date_order="mdy",
        lists="lines",
    ),
    _platform(
        "Etsy orders",
        "events",
        "Sale Date, Order ID, Buyer User ID, Number of Items",
        {"sku": "", "quantity": ""},
        date_order="mdy",
        lists="orders",
    ),
    _platform(
        "Etsy listings",
        "items",
        "TITLE, CURRENCY_CODE, QUANTITY, MATERIALS",
        {"item_id": "LISTING_ID; TITLE", "title": "", "image_url": "IMAGE1"},
        same={"title": "TITLE"},
        attributes="^materials$",
    ),
    _platform(
        "eBay orders",
        "events",
        "Sales Record Number, Item Title",
        {
            "user_id": "Buyer Username; User Id",
            "sku": "Custom Label",
            "price": "Sold For; Sale Price",
            "order_id": "Order Number; Sales Record Number",
            "item_id": "Item Number; Item ID",
            "timestamp": "Sale Date",
        },
    ),
    _platform(
        "eBay listings",
        "items",
        "Item number, Title, Available quantity",
        {
            "item_id": "Item number",
            "sku": "Custom label (SKU)",
            "price": "Current price; Start price",
            "category": "eBay category 1 name",
        },
        attributes="^condition$",
    ),
    _platform(
        "Amazon orders",
        "events",
        "amazon-order-id, sku; order-id, order-item-id, sku, quantity-purchased",
        {
            "price": "",
            "line_total": "item-price",
            "user_id": "",
        },  # a price here is that of the whole quantity
    ),
    _platform(
        "Amazon listings",
        "items",
        "seller-sku, item-name, listing-id",
        {"item_id": "asin1", "sku": "seller-sku"},
        attributes="^$",
    ),
)
