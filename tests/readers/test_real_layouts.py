"""Platforms' real layouts. The headers are theirs, less some that say nothing of a sale; every row is invented."""

# ruff: noqa: E501

import polars as pl
import pytest

from endcap.readers import read, read_tables

# Each has its tables, and its events as "person item kind time quantity price", with "-" for what is absent.
ORDERS = {
    "Squarespace": (
        {
            "orders": """\
Order ID,Email,Financial Status,Paid at,Fulfillment Status,Currency,Amount Refunded,Total,Created at,Lineitem quantity,Lineitem name,Lineitem price,Lineitem sku,Lineitem variant,Lineitem fulfillment status,Billing Name,Cancelled at
00012,ann@example.com,PAID,2025-03-14 10:00:05 -0500,fulfilled,USD,0.00,21.00,2025-03-14 10:00:00 -0500,2,Mug,8.00,SQ1,Blue,fulfilled,Ann Lee,
00012,ann@example.com,,,,,,,2025-03-14 10:00:00 -0500,1,Tea,5.00,SQ2,,fulfilled,,
00013,bob@example.com,refunded,2025-03-15 10:00:05 -0500,cancelled,USD,8.00,8.00,2025-03-15 10:00:00 -0500,1,Mug,8.00,SQ1,Blue,cancelled,Bob Ray,2025-03-16 09:00:00 -0500
"""
        },
        ["ann@example.com SQ1 purchase 03-14T15:00 2 8", "ann@example.com SQ2 purchase 03-14T15:00 1 5"],
    ),
    "Loyverse receipts by item": (
        {
            "receipts": """\
Date,Receipt number,Receipt type,Category,SKU,Item,Variant,Modifiers applied,Quantity,Gross sales,Discounts,Net sales,Cost of goods,Gross profit,Taxes,POS,Store,Cashier name,Customer name,Customer contacts,Comment,Status
14/03/2025 10:00,1-1001,Sale,Kitchen,10001,Mug,,,2.000,16.00,0.00,16.00,6.00,10.00,0.00,POS 1,Main,Owner,Ann,,,Closed
15/03/2025 10:00,1-1002,Sale,Food,10002,Tea,,,1.000,5.00,0.00,5.00,2.00,3.00,0.00,POS 1,Main,Owner,,,,Cancelled
16/03/2025 10:00,1-1003,Refund,Kitchen,10001,Mug,,,-1.000,-8.00,0.00,-8.00,-3.00,-5.00,0.00,POS 1,Main,Owner,Ann,,,Closed
"""
        },
        ["Ann 10001 purchase 03-14T10:00 2 8", "Ann 10001 return 03-16T10:00 -1 8"],
    ),
    "Loyverse receipts": (
        {
            "receipts": """\
Date,Receipt number,Receipt type,Gross sales,Discounts,Net sales,Taxes,Total collected,Cost of goods,Gross profit,Payment type,Description,Dining option,POS,Store,Cashier name,Customer name,Customer contacts,Status
14/03/2025 10:00,1-1001,Sale,21.00,0.00,21.00,0.00,21.00,8.00,13.00,Cash,"2 x Mug, 1 x Tea",Dine in,POS 1,Main,Owner,Ann,,Closed
15/03/2025 10:00,1-1002,Sale,5.00,0.00,5.00,0.00,5.00,2.00,3.00,Cash,1 x Tea,Dine in,POS 1,Main,Owner,,,Closed
"""
        },
        [
            "- Tea purchase 03-15T10:00 1 -",
            "Ann Mug purchase 03-14T10:00 2 -",
            "Ann Tea purchase 03-14T10:00 1 -",
        ],
    ),
    "Toast": (
        {
            "ItemSelectionDetails": """\
Location,Order Id,Order #,Sent Date,Order Date,Check Id,Server,Table,Item Selection Id,Item Id,Master Id,SKU,PLU,Menu Item,Menu Group,Menu,Sales Category,Gross Price,Discount,Net Price,Qty,Tax,Void?,Deferred,Tax Exempt
Main,9001,1,3/14/25 7:05 PM,3/14/25 7:00 PM,8001,Sam,4,7001,401,501,,,Soup,Starters,Dinner,Food,16.00,0.00,16.00,2,1.00,false,false,false
Main,9001,1,3/14/25 7:05 PM,3/14/25 7:00 PM,8001,Sam,4,7002,402,502,,,Tea,Drinks,Dinner,Food,5.00,0.00,5.00,1,0.30,true,false,false
Main,9002,2,3/14/25 8:05 PM,3/14/25 8:00 PM,8002,Sam,5,7003,402,502,,,Tea,Drinks,Dinner,Food,5.00,0.00,5.00,1,0.30,false,false,false
"""
        },
        ["- 401 purchase 03-14T19:00 2 8", "- 402 purchase 03-14T20:00 1 5"],
    ),
    "TikTok Shop": (
        {
            "All order": """\
Order ID,Order Status,Order Substatus,Cancelation/Return Type,SKU ID,Seller SKU,Product Name,Variation,Quantity,Sku Quantity of return,SKU Unit Original Price,SKU Subtotal Before Discount,Order Amount,Order Refund Amount,Created Time,Paid Time,Buyer Username
Platform unique order ID.,Current order status.,,,Platform SKU ID.,Seller SKU input by the seller.,Platform product name.,,SKU sold quantity in the order.,,,,,,Order created time.,Order paid time.,
5771,Completed,Completed,,1731,MUG-B,Mug,Blue,2,0,8.00,16.00,21.00,,03/14/2025 10:00:00 AM,03/14/2025 10:05:00 AM,ann
5772,Canceled,Canceled,Cancel,1732,TEA,Tea,,1,1,5.00,5.00,5.00,5.00,03/15/2025 10:00:00 AM,,bob
5773,Completed,Completed,Return/Refund,1731,MUG-B,Mug,Blue,2,1,8.00,16.00,16.00,8.00,03/16/2025 10:00:00 AM,03/16/2025 10:05:00 AM,cy
"""
        },
        [
            "ann MUG-B purchase 03-14T10:00 2 8",
            "cy MUG-B purchase 03-16T10:00 2 8",
            "cy MUG-B return 03-16T10:00 1 8",
        ],
    ),
    "Shopee, in Portuguese": (
        {
            "Order.all": """\
ID do pedido,Status do pedido,Hot Listing,Cancelar Motivo,Status da Devolução / Reembolso,Data prevista de envio,Data de criação do pedido,Hora do pagamento do pedido,Nº de referência do SKU principal,Nome do Produto,Número de referência SKU,Nome da variação,Preço original,Preço acordado,Quantidade,Returned quantity,Subtotal do produto,Valor Total,Nome de usuário (comprador)
2503A,Concluído,N,,,2025-03-17 23:59,2025-03-14 10:00,2025-03-14 10:05,CAN,Caneca,CAN-AZ,Azul,10.00,8.00,2,0,16.00,21.00,ana
2503B,Cancelado,N,Outro,,2025-03-18 23:59,2025-03-15 10:00,-,CHA,Chá,CHA-1,,5.00,5.00,1,0,5.00,5.00,beto
"""
        },
        ["ana CAN-AZ purchase 03-14T10:00 2 8"],
    ),
    "Amazon transactions": (
        {
            "2025MarMonthlyTransaction": """\
"Includes Amazon Marketplace, Fulfillment by Amazon (FBA), and Amazon Webstore transactions"
"All amounts in USD, unless specified"
"date/time","settlement id","type","order id","sku","description","quantity","marketplace","fulfillment","order city","order state","order postal","product sales","shipping credits","selling fees","total"
"Mar 14, 2025 10:00:00 AM PDT","61","Order","111-1","MUG","Mug","2","amazon.com","Amazon","Salem","OR","97301","16.00","0","-2.40","13.60"
"Mar 15, 2025 10:00:00 AM PDT","61","Order","111-2","TEA","Tea","1","amazon.com","Amazon","Reno","NV","89501","5.00","0","-0.75","4.25"
"Mar 16, 2025 10:00:00 AM PDT","61","Refund","111-1","MUG","Mug","1","amazon.com","Amazon","Salem","OR","97301","-8.00","0","1.20","-6.80"
"Mar 17, 2025 10:00:00 AM PDT","61","Service Fee","","","Subscription","","","","","","","0","0","0","-39.99"
"Mar 18, 2025 10:00:00 AM PDT","61","Transfer","","","To account ending in: 001","","","","","","","0","0","0","-11.05"
"Mar 19, 2025 10:00:00 AM PDT","61","Adjustment","","TEA","FBA Inventory Reimbursement","1","","","","","","0","0","0","3.00"
"""
        },
        ["- MUG purchase 03-14T17:00 2 8", "- MUG return 03-16T17:00 1 8", "- TEA purchase 03-15T17:00 1 5"],
    ),
    "Amazon orders": (
        {
            "all-orders": """\
amazon-order-id\tmerchant-order-id\tpurchase-date\torder-status\tfulfillment-channel\tproduct-name\tsku\tasin\titem-status\tquantity\tcurrency\titem-price\tship-country
202-1\t\t2025-03-14T10:00:00+00:00\tShipped\tMerchant\tMug\tMUG\tB01\tShipped\t2\tGBP\t16.00\tGB
202-2\t\t2025-03-15T10:00:00+00:00\tCancelled\tAmazon\tTea\tTEA\tB02\t\t0\t\t\tGB
"""
        },
        ["- B01 purchase 03-14T10:00 2 8"],
    ),
    "eBay": (
        {
            "eBay-OrdersReport": """\

Sales Record Number,Order Number,Buyer Username,Buyer Name,Item Number,Item Title,Custom Label,Quantity,Sold For,Shipping And Handling,Total Price,Sale Date,Paid On Date
,,,,,,,,,,,,
101,12-345,ann1,Ann Lee,,,,3,$21.00,$4.00,$25.00,Mar-14-25,Mar-14-25
101,12-345,ann1,,111,Mug,MUG,2,$8.00,,,Mar-14-25,
101,12-345,ann1,,112,Tea,,1,$5.00,,,Mar-14-25,

1,record(s) downloaded,
Seller ID : shop
"""
        },
        ["ann1 111 purchase 03-14T00:00 2 8", "ann1 112 purchase 03-14T00:00 1 5"],
    ),
    "Etsy": (
        {
            "EtsySoldOrderItems2025": """\
Sale Date,Item Name,Buyer,Quantity,Price,Coupon Code,Discount Amount,Item Total,Currency,Transaction ID,Listing ID,Date Paid,Ship Name,Ship State,Ship Country,Order ID,Variations,Order Type,Listings Type,Payment Type,SKU
03/04/25,Mug,Ann Lee (ann1),2,8.00,,0.00,16,USD,41,901,03/04/2025,Ann Lee,TX,United States,3001,Color:Blue,online,listing,online_cc,MUG
03/04/25,Tea,Ann Lee (ann1),1,5.00,,0.00,5,USD,42,902,03/04/2025,Ann Lee,TX,United States,3001,,online,listing,online_cc,
"""
        },
        ["Ann Lee (ann1) 901 purchase 03-04T00:00 2 8", "Ann Lee (ann1) 902 purchase 03-04T00:00 1 5"],
    ),
    "Square": (
        {
            "items-2025": """\
Date,Time,Time Zone,Category,Item,Qty,Price Point Name,SKU,Modifiers Applied,Gross Sales,Discounts,Net Sales,Tax,Transaction ID,Payment ID,Device Name,Notes,Details,Event Type,Location,Dining Option,Customer ID,Customer Name,Customer Reference ID,Unit,Count,Itemization Type
2025-03-14,10:00:00,Eastern Time (US & Canada),Coffee,Latte,2.0,Regular,,,$16.00,$0.00,$16.00,$0.50,T1,P1,iPad,,,Payment,Main,,C1,Ann Lee,,ea,2,Physical Item
2025-03-14,10:00:00,Eastern Time (US & Canada),None,Custom Amount,1.0,,,,$3.00,$0.00,$3.00,$0.00,T1,P1,iPad,,,Payment,Main,,C1,Ann Lee,,ea,1,
2025-03-15,10:00:00,Eastern Time (US & Canada),Coffee,Latte,-1.0,Regular,,,-$8.00,$0.00,-$8.00,-$0.25,T2,P2,iPad,,,Refund,Main,,C1,Ann Lee,,ea,-1,Physical Item
"""
        },
        [
            "C1 Custom Amount purchase 03-14T14:00 1 3",
            "C1 Latte purchase 03-14T14:00 2 8",
            "C1 Latte return 03-15T14:00 -1 8",
        ],
    ),
    "BigCommerce": (
        {
            "orders-2025": """\
Order ID,Customer ID,Customer Name,Customer Email,Order Date,Order Status,Subtotal (inc tax),Order Total (inc tax),Payment Method,Total Quantity,Total Shipped,Date Shipped,Billing State,Product Details
100,7,Ann Lee,ann@example.com,14/03/2025,Shipped,21.00,25.00,Credit Card,3,3,15/03/2025,AK,"Product ID: 11, Product Qty: 2, Product SKU: MUG-B, Product Name: Mug, large, Product Weight: 0.8000, Product Variation Details: Colour: Blue, Product Unit Price: 8.00, Product Total Price: 16.00|Product ID: 12, Product Qty: 1, Product SKU: TEA, Product Name: Tea, Product Weight: 0.5000, Product Variation Details: , Product Unit Price: 5.00, Product Total Price: 5.00"
101,0,,bob@example.com,15/03/2025,Cancelled,5.00,9.00,Credit Card,1,0,,AK,"Product ID: 12, Product Qty: 1, Product SKU: TEA, Product Name: Tea, Product Weight: 0.5000, Product Variation Details: , Product Unit Price: 5.00, Product Total Price: 5.00"
102,0,,cy@example.com,16/03/2025,Completed,3.00,7.00,Credit Card,1,0,,AK,"Product ID: 0, Product Qty: 1, Product SKU: SPOON, Product Name: Spoon, Product Weight: 0.1000, Product Variation Details: , Product Unit Price: 3.00, Product Total Price: 3.00"
"""
        },
        [
            "7 11 purchase 03-14T00:00 2 8",
            "7 12 purchase 03-14T00:00 1 5",
            "cy@example.com SPOON purchase 03-16T00:00 1 3",
        ],
    ),
    "Shopware": (
        {
            "Default orders": """\
id;order_number;sales_channel_id;customer_firstname;customer_lastname;customer_email;billing_address_city;billing_address_country_state_id;amount_total;order_state_id;line_items;order_date_time
0a1f;10001;98ab;Ann;Lee;ann@example.com;Bonn;;21;5c0ffee1;"2x a11ce5|1x b0b0b0";2025-03-14T10:00:00+00:00
0a2f;10002;98ab;Bob;Ray;bob@example.com;Ulm;;5;5c0ffee1;"1x b0b0b0";2025-03-15T10:00:00+00:00
"""
        },
        [
            "ann@example.com a11ce5 purchase 03-14T10:00 2 -",
            "ann@example.com b0b0b0 purchase 03-14T10:00 1 -",
            "bob@example.com b0b0b0 purchase 03-15T10:00 1 -",
        ],
    ),
    "PrestaShop's tables": (
        {
            "ps_orders": """\
id_order,reference,id_customer,id_cart,current_state,payment,total_paid,invoice_number,invoice_date,delivery_date,valid,date_add,date_upd
1,XKBKNABJK,7,1,5,Card,21.00,1,2025-03-15 09:00:00,2025-03-17 09:00:00,1,2025-03-14 10:00:00,2025-03-17 09:00:00
2,OHSATSERP,8,2,6,Card,5.00,0,0000-00-00 00:00:00,0000-00-00 00:00:00,0,2025-03-15 10:00:00,2025-03-15 11:00:00
""",
            "ps_order_detail": """\
id_order_detail,id_order,id_order_invoice,id_warehouse,product_id,product_attribute_id,product_name,product_quantity,product_quantity_refunded,product_quantity_return,product_price,product_reference,unit_price_tax_incl
1,1,1,0,11,3,Mug,2,0,0,8.000000,MUG,8.000000
2,1,1,0,12,0,Tea,1,0,0,5.000000,TEA,5.000000
3,2,0,0,12,0,Tea,1,0,0,5.000000,TEA,5.000000
""",
        },
        ["7 11 purchase 03-14T10:00 2 8", "7 12 purchase 03-14T10:00 1 5"],
    ),
    "OpenCart's tables": (
        {
            "oc_order": """\
order_id,invoice_no,store_id,customer_id,firstname,email,total,order_status_id,user_agent,date_added,date_modified
1,0,0,7,Ann,ann@example.com,21.0000,5,Mozilla/5.0,2025-03-14 10:00:00,2025-03-15 10:00:00
2,0,0,8,Bob,bob@example.com,5.0000,7,Mozilla/5.0,2025-03-15 10:00:00,2025-03-15 10:00:00
""",
            "oc_order_product": """\
order_product_id,order_id,product_id,name,model,quantity,price,total,tax,reward
1,1,11,Mug,MUG,2,8.0000,16.0000,0.0000,0
2,1,12,Tea,TEA,1,5.0000,5.0000,0.0000,0
3,2,12,Tea,TEA,1,5.0000,5.0000,0.0000,0
""",
            "oc_order_status": "order_status_id,language_id,name\n5,1,Complete\n7,1,Canceled\n",
        },
        ["7 11 purchase 03-14T10:00 2 8", "7 12 purchase 03-14T10:00 1 5"],
    ),
    "WooCommerce's analytics tables": (
        {
            "wp_wc_order_stats": """\
order_id,parent_id,date_created,date_created_gmt,num_items_sold,total_sales,net_total,returning_customer,status,customer_id
100,0,2025-03-14 10:00:00,2025-03-14 10:00:00,3,21,21,0,wc-completed,7
101,0,2025-03-15 10:00:00,2025-03-15 10:00:00,1,5,5,0,wc-cancelled,8
""",
            "wp_wc_order_product_lookup": """\
order_item_id,order_id,product_id,variation_id,customer_id,date_created,product_qty,product_net_revenue,product_gross_revenue
1,100,11,21,7,2025-03-14 10:00:00,2,16,16
2,100,12,0,7,2025-03-14 10:00:00,1,5,5
3,101,12,0,8,2025-03-15 10:00:00,1,5,5
""",
        },
        ["7 11 purchase 03-14T10:00 2 8", "7 12 purchase 03-14T10:00 1 5"],
    ),
    "Magento's tables": (
        {
            "sales_order": """\
entity_id,state,status,store_id,customer_id,grand_total,customer_is_guest,increment_id,customer_email,created_at
1,complete,complete,1,7,21.0000,0,000000001,ann@example.com,2025-03-14 10:00:00
2,canceled,canceled,1,8,5.0000,0,000000002,bob@example.com,2025-03-15 10:00:00
""",
            "sales_order_item": """\
item_id,order_id,parent_item_id,created_at,product_id,product_type,sku,name,qty_canceled,qty_ordered,qty_refunded,price,row_total
1,1,,2025-03-14 10:00:00,11,configurable,MUG-B,Mug,0.0000,2.0000,0.0000,8.0000,16.0000
2,1,1,2025-03-14 10:00:00,21,simple,MUG-B,Mug-Blue,0.0000,2.0000,0.0000,0.0000,0.0000
3,1,,2025-03-14 10:00:00,12,simple,TEA,Tea,0.0000,1.0000,0.0000,5.0000,5.0000
4,2,,2025-03-15 10:00:00,12,simple,TEA,Tea,1.0000,1.0000,0.0000,5.0000,5.0000
""",
        },
        ["7 11 purchase 03-14T10:00 2 8", "7 12 purchase 03-14T10:00 1 5"],
    ),
}

# Each has its table, and its products as "id, title, category, price, whether it is on sale".
PRODUCTS = {
    "Wix": (
        """\
handleId,fieldType,name,description,productImageUrl,collection,sku,ribbon,price,surcharge,visible,discountMode,discountValue,inventory,weight,cost,productOptionName1,productOptionType1,productOptionDescription1,brand
product_1,Product,Mug,<p>Stoneware</p>,ab~mv2.jpg,Kitchen,,,8.0,,true,PERCENT,0.0,InStock,,,Size,DROP_DOWN,S;L,
product_1,Variant,,,,,MUG-S,,,,true,,,0,,,,,S,
product_1,Variant,,,,,MUG-L,,,2.0,true,,,4,,,,,L,
product_2,Product,Tea,,,Food,TEA,,5.0,,true,PERCENT,20.0,InStock,,,,,,
product_3,Product,Pot,,,Kitchen,POT,,20.0,,false,PERCENT,0.0,InStock,,,,,,
product_4,Product,Jug,,,Kitchen,JUG,,9.0,,true,PERCENT,0.0,OutOfStock,,,,,,
""",
        [
            "product_1, Mug, Kitchen, 10, yes",
            "product_2, Tea, Food, 4, yes",
            "product_3, Pot, Kitchen, 20, no",
            "product_4, Jug, Kitchen, 9, no",
        ],
    ),
    "Wix, newer": (
        """\
handle,fieldType,name,visible,plainDescription,categorySlugs,primaryCategorySlug,media,mediaAltText,ribbon,brand,price,strikethroughPrice,cost,inventory,preOrderEnabled,sku,barcode,productOptionName1,productOptionType1,productOptionChoices1
mug,PRODUCT,Mug,TRUE,<p>Stoneware</p>,kitchen,kitchen,,,,,,,,,,,,Size,TEXT_CHOICES,S;L
mug,VARIANT,,TRUE,,,,,,,,8,,,OUT_OF_STOCK,FALSE,MUG-S,,Size,TEXT_CHOICES,S
mug,VARIANT,,TRUE,,,,,,,,10,,,4,FALSE,MUG-L,,Size,TEXT_CHOICES,L
mug,MEDIA,,,,,,ab~mv2.png,,,,,,,,,,,,,
tea,PRODUCT,Tea,FALSE,,food,food,,,,,5,,,IN_STOCK,FALSE,TEA,,,,
""",
        ["mug, Mug, kitchen, 10, yes", "tea, Tea, food, 5, no"],
    ),
    "Squarespace": (
        """\
Product ID [Non Editable],Variant ID [Non Editable],Product Type [Non Editable],Product Page,Product URL,Title,Description,SKU,Option Name 1,Option Value 1,Price,Sale Price,On Sale,Stock,Categories,Tags,Weight,Visible,Hosted Image URLs
p1,v1,PHYSICAL,shop,mug,Mug,<p>Stoneware</p>,SQ1,Size,S,8.00,0.00,No,0,kitchen,,0.0,Yes,https://img.example/1.jpg https://img.example/2.jpg
,v2,,,,,,SQ2,Size,L,10.00,0.00,No,Unlimited,,,0.0,,
p2,v3,PHYSICAL,shop,tea,Tea,,SQ3,,,5.00,4.00,No,3,food,,0.0,Yes,
p3,v4,PHYSICAL,shop,pot,Pot,,SQ4,,,20.00,15.00,Yes,3,kitchen,,0.0,No,
""",
        ["p1, Mug, kitchen, 10, yes", "p2, Tea, food, 5, yes", "p3, Pot, kitchen, 15, no"],
    ),
    "Loyverse": (
        """\
Handle,SKU,Name,Category,Description,Sold by weight,Option 1 name,Option 1 value,Cost,Barcode,SKU of included item,Quantity of included item,Track stock,Available for sale [Main],Price [Main],In stock [Main],Low stock [Main]
mug,10001,Mug,Kitchen,,N,Size,S,3.00,,,,Y,Y,8.00,0,
mug,10002,,,,,,L,4.00,,,,Y,Y,10.00,4,
tea,10003,Tea,Food,,N,,,2.00,,,,N,Y,5.00,,
pot,10004,Pot,Kitchen,,N,,,9.00,,,,N,N,20.00,,
""",
        ["mug, Mug, Kitchen, 10, yes", "tea, Tea, Food, 5, yes", "pot, Pot, Kitchen, 20, no"],
    ),
    "Tiendanube": (
        """\
Identificador de URL;Nombre;Categorías;Nombre de propiedad 1;Valor de propiedad 1;Precio;Precio promocional;Peso (kg);Stock;SKU;Código de barras;Mostrar en tienda;Envío sin cargo;Descripción;Tags
taza;Taza;Cocina;Talle;S;1,800.00;;0.3;0;TAZA-S;;SI;NO;;
taza;;;Talle;L;2,000.00;;0.4;4;TAZA-L;;;;;
te;Té;Almacén;;;500.00;400.00;0.1;;TE;;SI;NO;;
olla;Olla;Cocina;;;9,000.00;;1;2;OLLA;;NO;NO;;
""",
        ["taza, Taza, Cocina, 2000, yes", "te, Té, Almacén, 400, yes", "olla, Olla, Cocina, 9000, no"],
    ),
    "Etsy": (
        """\
TITLE,DESCRIPTION,PRICE,CURRENCY_CODE,QUANTITY,TAGS,MATERIALS,IMAGE1,IMAGE2,VARIATION 1 TYPE,VARIATION 1 NAME,VARIATION 1 VALUES,SKU
Mug,Stoneware,8,USD,4,"mug,gift",clay,https://img.example/1.jpg,,Size,Size,"S,L",MUG
Tea,Leaves,5,USD,0,tea,,https://img.example/2.jpg,,,,,
""",
        ["Mug, Mug, -, 8, yes", "Tea, Tea, -, 5, no"],
    ),
}


def shown(value):
    return "-" if value is None else f"{value:g}" if isinstance(value, int | float) else value


@pytest.mark.parametrize("platform", ORDERS)
def test_orders(platform, folder):
    tables, expected = ORDERS[platform]
    events = read_tables(folder(**tables)).events
    names = ("user_id", "item_id", "event", "timestamp", "quantity", "price")
    events = events.with_columns(pl.lit(None).alias(name) for name in names if name not in events.columns)
    events = events.with_columns(
        pl.col("event").fill_null("purchase"), pl.col("timestamp").dt.strftime("%m-%dT%R")
    )
    assert sorted(" ".join(map(shown, row)) for row in events.select(names).rows()) == expected


@pytest.mark.parametrize("platform", PRODUCTS)
def test_products(platform, saved):
    table, expected = PRODUCTS[platform]
    data = read(items=saved(table, "products.csv"))
    rows = [
        [
            *(shown(row.get(name)) for name in ("item_id", "title", "category", "price")),
            "yes" if offered else "no",
        ]
        for row, offered in zip(data.catalogue.frame.iter_rows(named=True), data.offered, strict=True)
    ]
    assert [", ".join(row) for row in rows] == expected
