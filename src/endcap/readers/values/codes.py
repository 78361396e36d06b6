"""The words and codes in which shops state an order's or a product's status. The translations are model-written.

Each table gives a meaning and a pattern, which is tried on a value's `keywords`, without accents. The first
that fits stands.
"""

import re
from collections.abc import Mapping
from functools import cache

from endcap.readers.headers.words import without_accents

Meanings = Mapping[str, str]

YES = "true|t|yes|y|x|1|1 0|ja|j|oui|si|sim|s|wahr|vrai|waar|verdadero|verdadeiro|vero|on"
NO = "false|f|no|n|0|0 0|nein|non|nao|nee|falsch|faux|onwaar|falso|off"

_OF_ORDER = "(wc |order |fully |totally |payment |checkout |auto |shipping |item |pedido |commande |ordine )?"
ORDER_STATUSES: Meanings = {
    # A part, or a request, leaves the order standing.
    "paid": r".*\b(parti\w+|parcial\w*|parzial\w+|teil\w+|deels|gedeeltelijk|request\w*|solicitad[oa]|not returned"
    r"|angefordert)\b.*|(cancell?ation|refund|return) (pending|rejected|denied|declined)",
    "cancelled": rf"{_OF_ORDER}(cancel|cancell?ed|cancell?ation|void(ed)?|refund(ed)?|trash(ed)?|deleted"
    r"|(suspected )?fraud|charge ?back|reversed|storniert|storno|abgebrochen|(zuruck|ruck)?erstattet|annulee?"
    r"|remboursee?|(cancel|anul|reembols|estorn)ad[oa]|(annull|cancell|rimbors|storn)at[oa]|geannuleerd"
    r"|terugbetaald|gecrediteerd)\b.*",
    "failed": rf"{_OF_ORDER}(failed|draft|declined|denied|rejected|expired|abandoned|incomplete|error|unavailable"
    r"|(in |shopping )?cart"
    r"|quotation( sent)?|quote|devis( envoye)?|brouillon|echouee?|refusee?|erreur de paiement|entwurf|angebot"
    r"|fehlgeschlagen|abgelehnt|borrador|rascunho|presupuesto|orcamento|fallid[oa]|falhou|malsucedido"
    r"|(rechaz|recus|abandon|expir|rejeit)ad[oa]|error en (el )?pago|bozza|preventivo|fallit[oa]|rifiutat[oa]"
    r"|errore di pagamento|concept|offerte|mislukt|geweigerd|verlopen)",
    "returned": r"(.* )?returned( to \w+)?|return|devuelt[oa]|devolvid[oa]|retournee?|res[oa]|restituit[oa]|retoure?"
    r"|retourniert|zuruckgesendet|geretourneerd",
    "standing": r".*\b(paid|unpaid|complete\w*|done|closed|open\w*|new|placed|created|pending|processing|processed"
    r"|progress|process|hold\w*|authori[sz]ed|approved|accepted|confirmed|awaiting|(un)?ship\w+|deliver\w+|sent"
    r"|dispatched|(un)?fulfilled|invoiced|received|success\w*|succeeded|settled|captured|ok|active|sales?|sold"
    r"|locked|posted|ready|transit|packed|picked|collected|finished|resolved|archived|review|valid|late|time"
    r"|abiert[oa]|abert[oa]|cerrad[oa]|fechad[oa]|ar(ch|qu)ivad[oa]|pag[oa]|pagad[oa]|pendi?ente|re[cs]\w+bid[oa]"
    r"|complet\w+|concluid[oa]|(finaliz|confirm|envi|entreg|apro[bv]|fa[c]?tur|proces+|empaquet|embal)[au]\w*"
    r"|payee?|livree?|expediee?|terminee?|validee?|acceptee?|attente|cours|preparation"
    r"|bezahlt|offen|versandt|versendet|geliefert|abgeschlossen|bearbeitung|ausstehend|bestatigt|neu"
    r"|pagat[oa]|spedit[oa]|consegnat[oa]|evas[oa]|attesa|lavorazione|apert[oa]|confermat[oa]"
    r"|betaald|verzonden|geleverd|bezorgd|afgerond|voltooid|behandeling|afwachting|nieuw)\b.*",
}
SOLD_OUT = (
    "out ?of ?stock|sold ?out|not in stock|ausverkauft|epuisee?|(en )?rupture( de stock)?|agotad[oa]|esgotad[oa]"
    "|esaurit[oa]|uitverkocht"
)
PRODUCT_STATUSES: Meanings = {
    "active": rf"{YES}|active|enabled|publish(ed)?|live|online|public|visible|listed|available|in stock|{SOLD_OUT}"
    r"|on sale|for sale|new|current|approved|activ[oa]|ativ[oa]|actif|attiv[oa]|aktiv|actief|publicad[oa]"
    r"|publie|pubblicat[oa]|veroffentlicht|gepubliceerd|habilitad[oa]|en ligne|disponible|disponivel|disponibile",
    "deleted": r"deleted|trash(ed)?|removed|eliminad[oa]|excluid[oa]|supprime|eliminat[oa]|geloscht|verwijderd",
    "archived": r"archived?|discontinued|retired|obsolete|ended|expired|recalled|end of life|eol|delisted"
    r"|ar(ch|qu)ivad[oa]|descontinuad[oa]|descatalogad[oa]|archiviat[oa]|fuori produzione|archiviert|eingestellt"
    r"|ausgelaufen|gearchiveerd|vervallen|arrete",
    "draft": rf"{NO}|draft|auto draft|inactive|disabled|deactivated|unpublished|unlisted|offline|private|pending"
    r"|future|scheduled|hidden|paused|suspended|suppressed|blocked|incomplete|unavailable|not (active|available"
    r"|published|for sale)|borrador|rascunho|brouillon|bozza|entwurf|concept|ina(c)?tiv[oa]|inactif|inattiv[oa]"
    r"|inaktiv|inactief|des(ac|a)tivad[oa]|desactive|disattivat[oa]|deaktiviert|uitgeschakeld|pausad[oa]"
    r"|desh?abilitad[oa]|ocult[oa]|gesperrt|hors ligne",
}
VISIBILITIES: Meanings = {
    "visible": rf"{YES}|visible|both|catalog search|everywhere|public|visivel|visibile|sichtbar|zichtbaar|partout",
    "catalog": r"catalog(ue)?( only)?",
    "search": r"search( only)?",
    "hidden": rf"{NO}|hidden|none|nowhere|invisible|not visible|private|unavailable|ocult[oa]|masque|cache"
    r"|nulle part|nascost[oa]|versteckt|unsichtbar|verborgen",
    "variant": r"not visible individually",  # shown only as a choice on its parent's page
}
AVAILABILITIES: Meanings = {
    "yes": r"disponible|disponivel|disponibile|en stock|em estoque|em stock|verfugbar|(sofort )?lieferbar|auf lager"
    r"|vorratig|op voorraad|leverbaar|beschikbaar|ja|si|sim|oui|waar|vero|verdadero|verdadeiro",
    "no": r"agotad[oa]|esgotad[oa]|sin stock|sin existencias|sem estoque|no disponible|indisponivel|indisponible"
    r"|epuisee?|(en )?rupture( de stock)?|esaurit[oa]|non disponibile|ausverkauft|nicht (verfugbar|lieferbar"
    r"|vorratig|auf lager)|uitverkocht|niet (op voorraad|leverbaar|beschikbaar)|nao|nee|onwaar|falso",
}
STOCK_WORDS: Meanings = {
    "uncounted": rf"in ?stock|unlimited|infinite|untracked|not tracked|i[lm]+imitad[oa]|illimite|illimitat[oa]"
    rf"|unbegrenzt|onbeperkt|{AVAILABILITIES['yes']}",
    "none": rf"out ?of ?stock|sold ?out|{AVAILABILITIES['no']}",
}
FLAGS: Meanings = {"yes": YES, "no": rf"{NO}|none|not \w+|no \w+|nat|nan|n a|null|0000 .*"}
ROW_TYPES: Meanings = {
    "product": "product|parent",
    "variant": "variant|variation|sku|child",
    "other": "image|video|rule|media",
}
LINE_TYPES: Meanings = {
    "parent": "configurable|bundle",
    "product": "simple|virtual|downloadable|grouped|line item|product|item",
    "other": "shipping|fee|tax|coupon|discount|promotion|credit|line section|line note|payment term|rounding",
}
TRACKING: Meanings = {
    "no": rf"{NO}|none",
    "product": "(by )?product",
    "variant": rf"{YES}|(by )?(variant|option)",
}


def keywords_of(value: object) -> str:
    """ "Annulée_" as "annulee". A minus sign is kept, since -1 is not 1."""
    text = without_accents(str(value)).lower().strip().removeprefix("'")
    return "-" * bool(re.match(r"-\d", text)) + re.sub(r"[\W_]+", " ", text).strip()


def meaning_of(value: object, meanings: Meanings) -> str | None:
    words = keywords_of(value)
    return next(
        (meaning for meaning, pattern in meanings.items() if _compiled(pattern).fullmatch(words)), None
    )


@cache
def _compiled(pattern: str) -> re.Pattern[str]:
    return re.compile(pattern)


def is_code(value: object) -> bool:
    """Whether a value is a number or a letter or two, whose meaning only its platform knows."""
    return bool(re.fullmatch(r"-?\d+( 0)?|[a-z]{1,2}", keywords_of(value)))
