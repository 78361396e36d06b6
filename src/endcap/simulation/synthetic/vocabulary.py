"""What a home, kitchen, garden and pantry shop sells, and to whom."""

from typing import NamedTuple


class ProductKind(NamedTuple):
    noun: str
    category: str
    price: float
    goes_with: str  # another kind's noun
    varieties: tuple[str, ...]
    pitch: str
    cycle_days: int = 0  # how long one lasts, if it runs out
    peak_month: int = 0  # if it is seasonal


_CLAY = ("Stoneware", "Porcelain", "Enamel", "Glazed")
_METAL = ("Steel", "Copper", "Brushed", "Enamel")
_WOOD = ("Oak", "Walnut", "Bamboo", "Acacia")
_CLOTH = ("Linen", "Cotton", "Striped", "Waffle")
_TOOL = ("Forged", "Ash-Handled", "Lightweight", "Stainless")
_TEAS = ("Breakfast", "Jasmine", "Chamomile", "Smoky")
_ROASTS = ("Dark Roast", "Espresso", "Decaf", "Highland")
_SCENTS = ("Lavender", "Cedar", "Fig", "Citrus")
_HERBS = ("Basil", "Tomato", "Wildflower", "Sweet Pea")

# The order matters: a catalogue too small for every kind takes the first few.
_K = ProductKind
KINDS = (
    _K("tea", "Tea & Coffee", 6, "teapot", _TEAS, "Loose leaves for a slow morning brew.", 30),
    _K("teapot", "Tea & Coffee", 28, "mug", _CLAY, "Brews four cups of tea and pours without a drip."),
    _K("mug", "Tea & Coffee", 11, "tea", _CLAY, "Keeps tea or coffee hot to the last sip."),
    _K("seeds", "Growing", 3, "plant pot", _HERBS, "Sow in a pot or straight into the garden.", 60, 4),
    _K("plant pot", "Growing", 14, "compost", _CLAY, "Drains well, on a windowsill or a patio.", 0, 5),
    _K(
        "compost", "Growing", 8, "seeds", ("Peat-Free", "Seedling", "Organic"), "A rich bed for roots.", 45, 4
    ),
    _K("frying pan", "Cookware", 42, "spatula", _METAL, "Heats evenly on any hob, for searing and frying."),
    _K("spatula", "Cookware", 8, "frying pan", _WOOD, "Turns and lifts without scratching the pan."),
    _K("candle", "Living", 16, "lantern", _SCENTS, "Forty hours of soft light and scent.", 45, 12),
    _K("lantern", "Living", 32, "candle", _METAL, "Shelters a candle, indoors or on the porch.", 0, 11),
    _K("coffee", "Tea & Coffee", 9, "coffee press", _ROASTS, "Whole beans, roasted in small batches.", 21),
    _K("coffee press", "Tea & Coffee", 30, "coffee grinder", _METAL, "Brews full coffee in four minutes."),
    _K("coffee grinder", "Tea & Coffee", 45, "coffee", _METAL, "Grinds beans from espresso to coarse."),
    _K("kettle", "Tea & Coffee", 48, "teapot", _METAL, "Boils fast and quietly, for tea or coffee."),
    _K("pasta", "Pantry", 4, "sauce", ("Bronze-Cut", "Wholemeal", "Egg"), "Dried slowly to hold sauce.", 21),
    _K("sauce", "Pantry", 5, "pasta", ("Tomato", "Pesto", "Chilli"), "A jar of supper, made for pasta.", 21),
    _K("olive oil", "Pantry", 12, "vinegar", ("Extra Virgin", "Lemon", "Garlic"), "For salad and pasta.", 45),
    _K("vinegar", "Pantry", 7, "olive oil", ("Balsamic", "Cider", "Sherry"), "Aged, for dressing salad.", 75),
    _K("honey", "Pantry", 8, "tea", ("Heather", "Clover", "Forest"), "Raw and runny, for toast or tea.", 40),
    _K("jam", "Pantry", 5, "honey", ("Damson", "Apricot", "Raspberry"), "Thick with fruit, for toast.", 35),
    _K(
        "chocolate", "Pantry", 5, "coffee", ("Dark", "Sea Salt", "Hazelnut"), "A bar to give or keep.", 21, 12
    ),
    _K("flour", "Baking", 4, "mixing bowl", ("Bread", "Spelt", "Rye"), "Stoneground, for home baking.", 28),
    _K("mixing bowl", "Baking", 22, "whisk", _CLAY, "Deep and steady, for dough and cake batter."),
    _K("whisk", "Baking", 9, "mixing bowl", _METAL, "Beats eggs, cream and cake batter light."),
    _K("cake tin", "Baking", 17, "flour", _METAL, "Bakes evenly and lets the cake go cleanly.", 0, 12),
    _K("rolling pin", "Baking", 15, "flour", _WOOD, "Rolls pastry and dough flat, for pies and biscuits."),
    _K("saucepan", "Cookware", 38, "casserole", _METAL, "A heavy base for sauce, soup and pasta."),
    _K("casserole", "Cookware", 85, "apron", _CLAY, "From hob to oven, for slow stews and soup.", 0, 11),
    _K("knife", "Cookware", 55, "chopping board", _TOOL, "A keen, balanced blade for daily chopping."),
    _K("chopping board", "Cookware", 26, "knife", _WOOD, "Kind to a knife's edge, and good for serving."),
    _K("apron", "Baking", 24, "rolling pin", _CLOTH, "Deep pockets, for cooking and baking."),
    _K("plate", "Tableware", 13, "bowl", _CLAY, "For everyday dinners; safe in the dishwasher."),
    _K("bowl", "Tableware", 11, "plate", _CLAY, "For soup, salad or breakfast; safe in the dishwasher."),
    _K("glass", "Tableware", 8, "jug", ("Ribbed", "Recycled", "Crystal"), "For water or wine at dinner."),
    _K("jug", "Tableware", 21, "glass", _CLAY, "Brings water or lemonade to the table.", 0, 7),
    _K("napkin", "Tableware", 7, "plate", _CLOTH, "Dresses the dinner table and softens with washing."),
    _K("cushion", "Living", 27, "blanket", _CLOTH, "Plump and soft, for the sofa or the bed."),
    _K("blanket", "Living", 60, "cushion", ("Wool", "Knitted", "Quilted"), "For cold sofa evenings.", 0, 12),
    _K("vase", "Living", 25, "candle", _CLAY, "Holds an armful of flowers from the garden."),
    _K("lamp", "Living", 70, "vase", _METAL, "Warm light for reading, by the sofa or the bed."),
    _K("towel", "Bath & Laundry", 19, "soap", _CLOTH, "Thick for the bath, and quick to dry."),
    _K("soap", "Bath & Laundry", 6, "towel", _SCENTS, "A gentle bar for hands and the bath.", 30),
    _K("detergent", "Bath & Laundry", 10, "basket", _SCENTS, "Thirty washes of fresh laundry.", 40),
    _K("basket", "Bath & Laundry", 29, "detergent", ("Willow", "Seagrass", "Wire"), "For laundry or toys."),
    _K("watering can", "Garden Tools", 27, "plant pot", _METAL, "A fine spray for seeds and pots.", 0, 6),
    _K("trowel", "Garden Tools", 15, "gloves", _TOOL, "For planting and weeding garden beds.", 0, 4),
    _K("gloves", "Garden Tools", 12, "shears", ("Leather", "Canvas", "Padded"), "For garden thorns.", 0, 5),
    _K("shears", "Garden Tools", 31, "gloves", _TOOL, "Clean cuts for roses and garden hedges.", 0, 8),
    _K("bird feeder", "Growing", 18, "bird food", _WOOD, "Brings finches to the winter garden.", 0, 1),
    _K("bird food", "Growing", 7, "bird feeder", ("Sunflower", "Suet", "Peanut"), "Fills a feeder.", 30, 1),
)


class Segment(NamedTuple):
    name: str
    likes: tuple[str, ...]  # categories
    usual_age: int


SEGMENTS = (
    Segment("tea and coffee drinkers", ("Tea & Coffee",), 36),
    Segment("gardeners", ("Growing", "Garden Tools"), 62),
    Segment("cooks", ("Cookware", "Pantry"), 44),
    Segment("bakers", ("Baking", "Pantry"), 53),
    Segment("new homes", ("Living", "Bath & Laundry"), 27),
    Segment("hosts", ("Tableware", "Living"), 40),
)

COLOURS = ("cream", "sage", "navy", "terracotta", "charcoal", "mustard", "blush", "teal")
REGIONS = ("North", "South", "East", "West", "Central")
DEVICES = ("mobile", "desktop", "tablet")
TIERS = ("everyday", "classic", "premium")

_PLACES = "Fern Copper Moss Ember Harbour Thistle Slate Bramble Maple Pebble Juniper Meadow Birch Lark Flint"
_PLACES += " Orchard Clover Dune Alder Tide Barley Cinder Nettle"
_ENDINGS = "Hollow Works Yard Mill Row Supply Cove House Field Market Studio Wharf Barn"
# The two lists' lengths share no factor, so every pair comes up once.
BRANDS = tuple(
    f"{place} {ending}" for place, ending in zip(_PLACES.split() * 13, _ENDINGS.split() * 23, strict=True)
)
