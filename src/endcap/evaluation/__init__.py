"""`endcap.evaluate`: models side by side, on one split or several folds."""
