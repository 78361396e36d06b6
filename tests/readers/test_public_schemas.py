"""The tables of well-known sample databases and data sets, less some columns. Every row is invented."""

# ruff: noqa: E501

import pytest

from endcap.readers import read

SCHEMAS = {
    "Northwind": {
        "orders": "OrderID,CustomerID,EmployeeID,OrderDate,RequiredDate,ShippedDate,ShipVia,Freight\n10248,ann,5,2025-03-14,2025-04-01,2025-03-16,3,32.38\n10249,bob,6,2025-03-15,2025-04-02,,1,11.61\n",
        "order-details": "OrderID,ProductID,UnitPrice,Quantity,Discount\n10248,11,8.00,2,0\n10248,12,5.00,1,0\n10249,12,5.00,1,0\n",
        "products": "ProductID,ProductName,SupplierID,CategoryID,QuantityPerUnit,UnitPrice,UnitsInStock,UnitsOnOrder,ReorderLevel,Discontinued\n11,Mug,1,1,1 box,8.00,39,0,10,0\n12,Tea,1,2,20 bags,5.00,17,40,25,0\n",
        "categories": "CategoryID,CategoryName,Description\n1,Kitchen,Things\n2,Drinks,Teas\n",
        "employees": "EmployeeID,LastName,FirstName,Title,HireDate\n5,Lee,Sam,Manager,2020-01-01\n6,Ray,Jo,Clerk,2021-01-01\n",
    },
    "Chinook": {
        "Invoice": "InvoiceId,CustomerId,InvoiceDate,BillingCity,BillingState,BillingCountry,Total\n1,ann,2025-03-14 00:00:00,Oslo,,Norway,21\n2,bob,2025-03-15 00:00:00,Reno,NV,USA,5\n",
        "InvoiceLine": "InvoiceLineId,InvoiceId,TrackId,UnitPrice,Quantity\n1,1,11,8.00,2\n2,1,12,5.00,1\n3,2,12,5.00,1\n",
        "Track": "TrackId,Name,AlbumId,MediaTypeId,GenreId,Composer,Milliseconds,Bytes,UnitPrice\n11,Mug,1,1,1,,343719,1117,8.00\n12,Tea,1,1,1,,342562,5510,5.00\n",
        "Album": "AlbumId,Title,ArtistId\n1,Kitchen songs,1\n",
        "Genre": "GenreId,Name\n1,Rock\n",
    },
    "classicmodels": {
        "orders": "orderNumber,orderDate,requiredDate,shippedDate,status,comments,customerNumber\n10100,2025-03-14,2025-03-20,2025-03-16,Shipped,,ann\n10101,2025-03-15,2025-03-21,,In Process,,bob\n10102,2025-03-16,2025-03-22,,Cancelled,,bob\n",
        "orderdetails": "orderNumber,productCode,quantityOrdered,priceEach,orderLineNumber\n10100,11,2,8.00,1\n10100,12,1,5.00,2\n10101,12,1,5.00,1\n10102,11,1,8.00,1\n",
        "products": "productCode,productName,productLine,productScale,productVendor,productDescription,quantityInStock,buyPrice,MSRP\n11,Mug,Kitchen,1:10,Acme,Stoneware,79,4.00,8.00\n12,Tea,Drinks,1:10,Acme,Leaves,73,2.00,5.00\n",
        "payments": "customerNumber,checkNumber,paymentDate,amount\nann,HQ33,2025-03-20,21.00\n",
    },
    "Olist": {
        "olist_orders_dataset": "order_id,customer_id,order_status,order_purchase_timestamp,order_approved_at,order_delivered_customer_date\no1,c1,delivered,2025-03-14 00:00:00,2025-03-14 11:00:00,2025-03-20 10:00:00\no2,c2,shipped,2025-03-15 00:00:00,2025-03-15 11:00:00,\no3,c3,canceled,2025-03-16 00:00:00,,\n",
        "olist_order_items_dataset": "order_id,order_item_id,product_id,seller_id,shipping_limit_date,price,freight_value\no1,1,11,s1,2025-03-18 00:00:00,8.00,1.0\no1,2,12,s1,2025-03-18 00:00:00,5.00,1.0\no2,1,12,s1,2025-03-19 00:00:00,5.00,1.0\no3,1,11,s1,2025-03-20 00:00:00,8.00,1.0\n",
        "olist_customers_dataset": "customer_id,customer_unique_id,customer_zip_code_prefix,customer_city,customer_state\nc1,ann,14409,franca,SP\nc2,bob,09790,santos,SP\nc3,bob,09790,santos,SP\n",
        "olist_order_reviews_dataset": "review_id,order_id,review_score,review_comment_title,review_creation_date\nr1,o1,4,,2025-03-21 00:00:00\n",
        "olist_order_payments_dataset": "order_id,payment_sequential,payment_type,payment_installments,payment_value\no1,1,credit_card,1,23.00\no2,1,boleto,1,6.00\n",
    },
    "AdventureWorks": {
        "SalesOrderHeader": "SalesOrderID,RevisionNumber,OrderDate,DueDate,ShipDate,Status,OnlineOrderFlag,SalesOrderNumber,AccountNumber,CustomerID,SubTotal,ModifiedDate\n71774,2,2025-03-14,2025-03-26,2025-03-21,5,0,SO71774,10-4020-1,ann,21,2025-03-21\n71776,2,2025-03-15,2025-03-27,2025-03-22,5,0,SO71776,10-4020-2,bob,5,2025-03-22\n",
        "SalesOrderDetail": "SalesOrderID,SalesOrderDetailID,OrderQty,ProductID,UnitPrice,UnitPriceDiscount,LineTotal,ModifiedDate\n71774,110562,2,11,8.00,0,16,2025-03-21\n71774,110563,1,12,5.00,0,5,2025-03-21\n71776,110567,1,12,5.00,0,5,2025-03-22\n",
        "Product": "ProductID,Name,ProductNumber,Color,StandardCost,ListPrice,ProductCategoryID,SellStartDate,SellEndDate,DiscontinuedDate\n11,Mug,MU-1,Red,4,8,18,2020-06-01,,\n12,Tea,TE-1,,2,5,18,2020-06-01,,\n",
    },
    "BikeStores": {
        "orders": "order_id,customer_id,order_status,order_date,required_date,shipped_date,store_id,staff_id\n1,ann,4,2025-03-14,2025-03-16,2025-03-16,1,2\n2,bob,4,2025-03-15,2025-03-17,NULL,2,6\n",
        "order_items": "order_id,item_id,product_id,quantity,list_price,discount\n1,1,11,2,8.00,0.2\n1,2,12,1,5.00,0.07\n2,1,12,1,5.00,0.05\n",
        "products": "product_id,product_name,brand_id,category_id,model_year,list_price\n11,Mug,1,1,2024,8.00\n12,Tea,1,1,2024,5.00\n",
        "stocks": "store_id,product_id,quantity\n1,11,27\n1,12,0\n2,12,5\n",
    },
    "Pizza Place": {
        "orders": "order_id,date,time\n1,2025-03-14,00:00:00\n2,2025-03-15,00:00:00\n",
        "order_details": "order_details_id,order_id,pizza_id,quantity\n1,1,11_m,2\n2,1,12_l,1\n3,2,12_m,1\n",
        "pizzas": "pizza_id,pizza_type_id,size,price\n11_m,11,M,8\n12_m,12,M,5\n12_l,12,L,6\n",
        "pizza_types": "pizza_type_id,name,category,ingredients\n11,Mug,Classic,Cheese\n12,Tea,Veggie,Olives\n",
    },
    "theLook": {
        "orders": "order_id,user_id,status,gender,created_at,returned_at,shipped_at,delivered_at,num_of_item\n1,ann,Complete,F,2025-03-14 00:00:00 UTC,,2025-03-15 00:00:00 UTC,,2\n2,bob,Shipped,M,2025-03-15 00:00:00 UTC,,2025-03-16 00:00:00 UTC,,1\n3,bob,Cancelled,M,2025-03-16 00:00:00 UTC,,,,1\n",
        "order_items": "id,order_id,user_id,product_id,inventory_item_id,status,created_at,shipped_at,delivered_at,returned_at,sale_price\n1,1,ann,11,31,Complete,2025-03-14 00:00:00 UTC,,,,8\n2,1,ann,12,32,Complete,2025-03-14 00:00:00 UTC,,,,5\n3,2,bob,12,33,Shipped,2025-03-15 00:00:00 UTC,,,,5\n4,3,bob,11,34,Cancelled,2025-03-16 00:00:00 UTC,,,,8\n",
        "products": "id,cost,category,name,brand,retail_price,department,sku,distribution_center_id\n11,4,Kitchen,Mug,Acme,8,Women,AB12,1\n12,2,Drinks,Tea,Acme,5,Men,CD34,1\n",
        "inventory_items": "id,product_id,created_at,sold_at,cost,product_category,product_name,product_brand,product_retail_price,product_sku\n31,11,2025-01-01 00:00:00 UTC,2025-03-14 00:00:00 UTC,4,Kitchen,Mug,Acme,8,AB12\n32,12,2025-01-01 00:00:00 UTC,,2,Drinks,Tea,Acme,5,CD34\n",
    },
    "Superstore": {
        "Orders": "Row ID,Order ID,Order Date,Ship Date,Ship Mode,Customer ID,Customer Name,Segment,State,Region,Product ID,Category,Sub-Category,Product Name,Sales,Quantity,Discount,Profit\n1,CA-1,3/14/2025,3/18/2025,First Class,ann,Ann Lee,Consumer,Ohio,East,11,Kitchen,Cups,Mug,16,2,0,4\n2,CA-1,3/14/2025,3/18/2025,First Class,ann,Ann Lee,Consumer,Ohio,East,12,Food,Drinks,Tea,5,1,0,1\n3,CA-2,3/15/2025,3/19/2025,First Class,bob,Bob Ray,Consumer,Utah,West,12,Food,Drinks,Tea,5,1,0,1\n",
        "People": "Person,Region\nSam Lee,West\nJo Ray,East\n",
    },
    "Jaffle Shop": {
        "raw_orders": "id,customer,ordered_at,store_id,subtotal,tax_paid,order_total\no1,ann,2025-03-14T00:00:00,s1,1300,78,1378\no2,bob,2025-03-15T00:00:00,s1,500,30,530\n",
        "raw_items": "id,order_id,sku\ni1,o1,11\ni2,o1,12\ni3,o2,12\n",
        "raw_products": "sku,name,type,price,description\n11,Mug,jaffle,800,Toasted\n12,Tea,beverage,500,Hot\n",
        "raw_supplies": "id,name,cost,perishable,sku\nSUP-001,fork,7,False,11\nSUP-001,fork,7,False,12\n",
    },
}


@pytest.mark.parametrize("schema", SCHEMAS)
def test_tables_are_joined(schema, folder, listed):
    data = read(folder(**SCHEMAS[schema]))
    ann, bob = ("", "") if schema == "Pizza Place" else ("ann", "bob")
    assert listed(data) == [
        (ann, "11", "purchase", "2025-03-14 00:00:00"),
        (ann, "12", "purchase", "2025-03-14 00:00:00"),
        (bob, "12", "purchase", "2025-03-15 00:00:00"),
    ]
    assert data.offered.tolist() == [True, True]
    assert sorted(data.catalogue.titles) == (["11", "12"] if schema == "Olist" else ["Mug", "Tea"])
