"""A header as a set of English words, so that "Número de orden", "Bestellnummer" and "OrderNo" are one header.

The translations are model-written. They are of single words, without accents; German and Dutch compounds are
split into them.
"""

import re
import unicodedata
from functools import lru_cache

_TRANSLATIONS = {
    # English: Spanish, Portuguese, French, Italian, German and Dutch, and English abbreviations.
    "order": "pedido orden ordem encomenda commande ordine bestellung bestell auftrag bestelling bestel",
    "orders": "pedidos ordenes encomendas commandes ordini bestellungen auftrage auftraege bestellingen",
    "invoice": "factura fatura facture fattura rechnung factuur",
    "invoices": "facturas faturas factures fatture rechnungen facturen",
    "receipt": "recibo boleta comprobante cupom scontrino ricevuta beleg bon kassabon quittung",
    "transaction": "transaccion transacao transazione transaktion transactie txn",
    "sales": "venta ventas venda vendas vente ventes vendita vendite verkauf verkaufe verkoop verkopen vk",
    "purchase": "compra achat acquisto kauf aankoop",
    "line": "linea linha ligne riga zeile regel",
    "lines": "lineas linhas lignes righe zeilen positionen regels",
    "details": "detalle detalles detalhe detalhes dettaglio dettagli",
    "customer": "cliente client kunde kunden klant cust",
    "customers": "clientes clients clienti klanten",
    "buyer": "comprador acheteur acquirente kaufer koper",
    "user": "usuario utilizador utilisateur utente benutzer nutzer gebruiker",
    "email": "correo courriel mail",
    "address": "direccion endereco adresse indirizzo adres",
    "product": "producto produto produit prodotto produkt prod",
    "products": "productos produtos produits prodotti produkte producten",
    "item": "articulo artigo article articolo artikel art",
    "items": "articulos artigos itens articles articoli artikelen",
    "variant": "variante variacion variacao declinaison",
    "variants": "variantes varianti varianten declinaisons variations combinations",
    "parent": "padre pai genitore eltern",
    "number": "numero nummer no nr num nro n nbr",
    "id": "identificador identifiant identificativo",
    "code": "codigo codice cod",
    "reference": "referencia riferimento referenz referentie ref",
    "name": "nombre nome nom naam",
    "title": "titulo titre titolo titel bezeichnung designation designacao libelle",
    "description": "descripcion descricao descrizione beschreibung omschrijving beschrijving desc",
    "category": "categoria categorie kategorie warengruppe rubro",
    "categories": "categorias kategorien categorieen",
    "brand": "marca marque marke merk",
    "manufacturer": "fabricante fabricant produttore hersteller fabrikant",
    "tags": "etiquetas etiquettes schlagworter",
    "image": "imagen imagem immagine bild afbeelding",
    "date": "fecha data datum",
    "time": "hora heure ora uhrzeit zeit tijd",
    "zone": "zona fuseau fuso",
    "created": "creacion criacao creation creazione erstellt creado criado aangemaakt",
    "quantity": "cantidad quantidade quantite quantita menge anzahl aantal qty qte qtd qtde qta cant",
    "units": "unidades unites stuck stuks",
    "purchased": "comprada comprado",
    "sold": "vendida vendido vendidas vendidos vendue venduta verkauft verkaufte verkocht",
    "ordered": "pedida commandee ordinata bestellt bestellte besteld",
    "price": "precio preco prix prezzo preis prijs",
    "agreed": "acordado",
    "value": "valor",
    "unit": "unitario unitaire einzel stuk eenheid",
    "offer": "oferta promocional promo offerta angebot aanbieding aktion actie scontato",
    "cost": "costo coste custo cout",
    "stock": "existencias existencia estoque inventario giacenza scorte bestand lager voorraad magazzino",
    "available": "disponible disponivel disponibile verfugbar lieferbar beschikbaar leverbaar",
    "availability": "disponibilidad disponibilidade disponibilite disponibilita verfugbarkeit beschikbaarheid",
    "active": "activo activa ativo ativa actif attivo aktiv actief",
    "published": "publicado publie pubblicato veroffentlicht gepubliceerd",
    "visible": "visivel visibile sichtbar zichtbaar",
    "visibility": "visibilidad visibilidade visibilite visibilita sichtbarkeit zichtbaarheid",
    "discontinued": "descontinuado descatalogado",
    "status": "estado estatus situacao statut etat stato",
    "payment": "pago pagamento paiement zahlung bezahl betaling betaal",
    "shipping": "envio expedition spedizione versand verzend verzending",
    "delivery": "entrega livraison consegna liefer lieferung levering",
    "cancelled": "canceled cancelado cancelada anulado anulada annule annulee annullato storniert storno "
    "geannuleerd",
    "cancellation": "cancelacion cancelamento anulacion annulation annullamento stornierung annulering",
    "refunded": "reembolsado reembolsada rembourse remboursee rimborsato erstattet terugbetaald",
    "refund": "reembolso remboursement rimborso erstattung terugbetaling",
    "returned": "devuelto devuelta devolvido devolvida retourne retournee reso resa retourniert geretourneerd",
    "return": "devolucion devolucao retour retoure",
    "returns": "devoluciones devolucoes retours resi retouren",
    "rating": "valoracion calificacion puntuacion avaliacao valutazione bewertung beoordeling",
    "stars": "estrellas estrelas etoiles stelle sterne sterren",
    "event": "evento evenement ereignis",
    "type": "tipo typ soort",
    "session": "sesion sessao sessione sitzung sessie",
    "country": "pais pays paese land",
    "language": "idioma langue lingua sprache taal lang",
    "currency": "moneda moeda devise valuta wahrung",
    "warehouse": "almacen armazem entrepot magazijn",
}
_ENGLISH = {word: english for english, words in _TRANSLATIONS.items() for word in (english, *words.split())}
_FILLERS = frozenset(
    "of the is de del della dell dello di do da du des d l la le el der van electronico electronique".split()  # noqa: SIM905
)
_LINKS = ("", "s", "n", "en")  # between the parts of a compound: "Auftrag-s-nummer"
_LONGEST_COMPOUND = 40


def without_accents(text: str) -> str:
    return "".join(each for each in unicodedata.normalize("NFKD", text) if not unicodedata.combining(each))


@lru_cache(maxsize=8192)
def words_of(header: str) -> frozenset[str]:
    """The words of a header or of a table's name, in English where they are known, and in no order."""
    text = re.sub(r"(?i)\be-mail", "email", without_accents(header))
    text = re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})|(?<=[a-zA-Z])(?=\d)", " ", text)
    tokens = re.findall(r"[^\W_]+", text.replace("#", " number ").lower())
    kept = [token for token in tokens if token not in _FILLERS or token == tokens[-1] == "de"]  # "title_de"
    return frozenset(word for token in kept for word in _translated(token) or [token])


def _translated(token: str) -> list[str] | None:
    """The English of a word or of a compound's parts, if all are known."""
    if token in _ENGLISH:
        return [_ENGLISH[token]]
    if len(token) <= _LONGEST_COMPOUND:
        for cut in range(len(token) - 2, 2, -1):
            for link in _LINKS if token[:cut] in _ENGLISH else ():
                rest = token[cut:].removeprefix(link)
                if len(rest) > 1 and (others := _translated(rest)):
                    return [_ENGLISH[token[:cut]], *others]
    return None


def singular(word: str) -> str:
    """One form for a word and its plural. "Movie" and "movies" are both "movy", which is only ever compared."""
    return re.sub(r"(?<![su])s$|(?<=[su]s)es$", "", re.sub(r"ies?$", "y", word))
