"""What an evaluation and an audit measure, by the names that their reports use."""

LABELS = {
    "ndcg": "NDCG",
    "recall": "Recall",
    "precision": "Precision",
    "hit_rate": "Hit rate",
    "map": "MAP",
    "mrr": "MRR",
    "coverage": "Coverage",
    "diversity": "Diversity",
    "novelty": "Novelty",
    "serendipity": "Serendipity",
    "rmse": "RMSE",
    "mae": "MAE",
}
ACCURACY = ("ndcg", "recall", "precision", "hit_rate", "map", "mrr")
VARIETY = ("coverage", "diversity", "novelty", "serendipity")
RATING_ERRORS = ("rmse", "mae")
# Products by popularity: each band ends at this share of those on offer.
BANDS = {"Top 5% of products": 0.05, "Next 15%": 0.2, "Next 30%": 0.5, "Least popular half": 1.0}
MEASURES = {
    "accuracy": "Accuracy",
    "price": "Price level",
    "discount": "Discount exposure",
    "diversity": "Diversity",
}
