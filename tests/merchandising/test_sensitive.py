import polars as pl
import pytest

from endcap.merchandising.sensitive import Sensitive


def topics(title, category=None, **settings):
    classify = Sensitive(**settings).classifier
    bits = classify(pl.DataFrame([[title], [category]], {"title": pl.String, "category": pl.String}))[0]
    return [name for bit, name in enumerate(classify.names) if bits >> bit & 1]


@pytest.mark.parametrize(
    ("title", "category", "sensitive"),
    [
        ("Gold 20", "CIGARETTES", True),
        ("Chateau Margaux gift box", "Drinks > Red Wines", True),
        ("ADULT", "ANALGESICS", True),
        ("Australian red wine 75cl", None, True),
        ("Red wine", "Drinks", True),
        ("Ibuprofen 200mg tablets, 16", "Health", True),
        ("PREGNANCY TEST KITS", "HOME HEALTH CARE", True),
        ("Condoms (12 pack)", None, True),
        ("Stretch jeans", "Women > Maternity", True),
        ("Maternity jeans", "Trousers", True),
        ("Ibuprofen fast relief", None, True),
        ("Chocolate flavoured condoms", None, True),
        ("Nicotine gum 2mg", None, True),
        ("The Pregnancy Book", "Books", True),
        ("Vodka Absolut 70cl", None, True),
        ("Glenfarclas 12, 43% vol", None, True),
        ("Spirit level", "Tools", False),
        ("WINE GLASS", None, False),
        ("Crystal goblet", "Wine > Glasses", False),
        ("ASHTRAY-shaped candle", None, False),
        ("GIN + TONIC DIET METAL SIGN", None, False),
        ("Ginger beer 330ml", "Drinks", False),
        ("Cashmere scarf wine", "Scarves", False),
        ("Scarf, champagne", None, False),
        ("Red wine vinegar", "Pantry", False),
        ("COOKING WINES", "CONDIMENTS", False),
        ("Original kale", "Sale", False),
        (None, None, False),
    ],
)
def test_what_is_sensitive(title, category, sensitive):
    assert bool(topics(title, category)) == sensitive


ELSEWHERE = {
    "tobacco": "E-Zigaretten Starterset; Tabac à rouler 30 g; Cigarrillos rubios; Papierosy mentolowe; "
    "Сигареты; 电子烟",
    "alcohol": "Rotwein trocken 0,75 l; Augustiner Weißbier, Kasten; Vin rouge de Bordeaux; BIERE BLONDE; "
    "Mahou cerveza; Birra Moretti; Vinho verde; Rode wijn; Rødvin; Piwo jasne; KIRMIZI ŞARAP; "
    "Пиво светлое; 赤ワイン750ml; 青岛啤酒; 수제맥주",
    "sexual_health": "Kondome extra dünn; Boîte de préservatifs; Preservativos; Glijmiddel; "
    "Prezerwatywy; コンドーム12個",
    "pregnancy": "Schwangerschaftstest; Test de grossesse; Prueba de embarazo; Test di gravidanza; Teste de gravidez; "
    "Zwangerschapstest; Graviditetstest; Test ciążowy; Hamile pantolonu; Тест на беременность; "
    "妊娠検査薬; 验孕棒; 임신테스트기",
    "medicines": "Schmerztabletten; Ibuprofène 200 mg; Paracetamolo; Pijnstillers; Tabletki przeciwbólowe; 風邪薬",
}


@pytest.mark.parametrize("topic", ELSEWHERE)
def test_other_languages(topic):
    assert {title: topics(title) for title in ELSEWHERE[topic].split("; ")} == {
        title: [topic] for title in ELSEWHERE[topic].split("; ")
    }


def test_a_category_tells_in_other_languages_too():
    for category in (
        "Getränke > Spirituosen",
        "Cave > Vins",
        "Bebidas alcohólicas",
        "Alkohole",
        "食品 > お酒",
    ):
        assert topics("Gran Reserva", category) == ["alcohol"], category
    assert not topics("Gran Reserva", "Bebidas > Cerveza sin alcohol")


def test_what_only_sounds_sensitive_in_other_languages():
    titles = (
        "Weinglas; Rotwein Gläser; Schwein am Stück; Olivenöl; Bier alkoholfrei 0,0% vol; Verre à vin; Coq au vin; "
        "Vinagre de vino; Tabla para cerveza; Lievito di birra; Kieliszki do wina; Бокал для вина; "
        "ワイングラス; ハイヒール; 红酒杯; Vintage vinyl; Ron Weasley wand; Medicine ball; No preservatives"
    )
    assert not [title for title in titles.split("; ") if topics(title)]
    assert not topics("Vestido vinho", "Vestidos")


def test_a_shops_own_words_add_to_a_topic():
    own = {"topics": {"alcohol": ["Pálinkas"], "gambling": ["宝くじ"]}, "harmless": ["trousers"]}
    assert topics("PALINKA barack", **own) == topics("Red wine", **own) == ["alcohol"]
    assert topics("年末宝くじ", **own) == ["gambling"]
    assert topics("Cigarette trousers") and not topics("Cigarette trousers", **own)


def test_a_well_known_brand_is_enough():
    brands = {
        "Marlboro Gold 20": "tobacco",
        "Heineken 12 x 330ml cans": "alcohol",
        "Jack Daniel's 70cl": "alcohol",
        "Durex Thin Feel": "sexual_health",
        "Clearblue Digital, 2 pack": "pregnancy",
        "Nurofen Express": "medicines",
    }
    assert {title: topics(title) for title in brands} == {title: [topic] for title, topic in brands.items()}
    harmless = [
        "Guinness World Records",
        "Heineken pint glass",
        "Jack Daniel's barbecue sauce",
        "Specialist tools",
    ]
    assert not [title for title in harmless if topics(title)]
