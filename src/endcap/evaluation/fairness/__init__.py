"""`endcap.audit`: whether some groups of customers get worse lists."""
