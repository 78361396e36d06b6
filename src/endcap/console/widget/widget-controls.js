// A shopper's own choices: opting out, dismissals, and the <endcap-controls> element that shows them.
// A visitor's are kept in their browser, and by the service too once they have an id. A customer's are the service's.
const MOST_KEPT = 200; // dismissals in the browser, which go with every request
const MOST_NAMED = 100; // products that the public key may look up in one call
const CHANGED = "endcap-controls-changed";
const LABELS = {
  personal: "Show me personal recommendations",
  dismissed: "Not interested in",
  restore: "Show again",
  unavailable: "A product that is no longer on sale",
  saved: "Saved.",
  unsaved: "That was not saved. Try again.",
  unloaded: "Your choices could not be loaded. Reload the page to try again.",
};

const sheet = new CSSStyleSheet();
sheet.replaceSync(`
:host{display:block}:host([hidden]){display:none}
label{display:flex;align-items:center;gap:.6em}input{width:1.2em;height:1.2em;margin:0}
ul{margin:0;padding:0;list-style:none}
li{display:flex;align-items:baseline;justify-content:space-between;gap:1em;padding-block:.4em;overflow-wrap:anywhere}
button{flex:none;font:inherit;cursor:pointer}[part=heading]{font-weight:600}`);

const distinct = (...lists) => [...new Set(lists.flat())];

function make(tag, part, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.part = part;
  element.append(...children);
  return element;
}

export function setUp({ config, track, call, shopper, choices, keep, flush, refresh, allRows }) {
  /** Change the browser's copy, and return whether the browser kept it. With no choice, nothing is stored. */
  function update(changes) {
    const kept = { ...choices(), ...changes };
    return keep((kept.opted_out || kept.items.length) && JSON.stringify(kept));
  }

  /** Send a change, or none, and return what the service holds. It holds nothing of a shopper with no id. */
  async function send(change) {
    await flush(); // or an event that is still on its way could reverse this
    const who = shopper();
    return who.visitor_id || who.user_id ? call("controls", { ...who, ...change }, true) : null;
  }

  function withLocal(held) {
    const local = choices();
    return {
      opted_out: Boolean(local.opted_out || held?.opted_out),
      dismissed: { brands: [], categories: [], ...held?.dismissed, items: distinct(held?.dismissed.items ?? [], local.items) },
    };
  }

  /** Opting out and dismissing hold for a visitor as soon as either the browser or the service has them. */
  async function restrict(change, local) {
    const isKept = !shopper().user_id && update({ ...local, unsent: true });
    if (isKept) {
      handOver().catch(() => {}); // the next page tries again
      return;
    }
    if (!(await send(change))) throw Error("This browser stores nothing, so the choice would not last.");
  }

  let handingOver = Promise.resolve();

  /** Give the service what the browser holds. It names the visitor alone, so it never changes a customer's choices. */
  function handOver() {
    return (handingOver = handingOver.catch(() => {}).then(async () => {
      const { visitor_id } = shopper();
      if (!visitor_id) return;
      update({ unsent: true });
      const sent = choices();
      await call("controls", { visitor_id, opted_out: sent.opted_out, dismiss: { items: sent.items } });
      if (JSON.stringify(sent) == JSON.stringify(choices())) update({ unsent: false });
    }));
  }

  const resume = (isNewVisitor) => (isNewVisitor || choices().unsent) && handOver();

  /** Opting in and restoring hold only once the service has them too. */
  async function relax(change, local) {
    await handingOver.catch(() => {});
    await send(change);
    update(local());
  }

  /** Redraw the cards of these products, and return whether there were any. */
  function redraw(items, isDismissed) {
    const cards = [...allRows()].flatMap((row) => row.cards)
      .filter((card) => card.dismiss && items.includes(card.item.item_id)); // a listing's cards cannot be dismissed
    for (const card of cards) {
      card.failure.remove();
      card.product ??= [...card.children];
      card.replaceChildren(...(isDismissed ? [undoOffer(card)] : card.product));
    }
    return cards.length > 0;
  }

  /** What stands in a dismissed card's place, so that the row does not jump. */
  function undoOffer(card) {
    const label = config.undo || "Undo";
    const onclick = () => restore(card.item.item_id).then(() => card.dismiss.focus(), () => card.append(card.failure));
    const undo = make("button", "restore", { ariaLabel: `${label}: ${card.item.title}`, onclick }, label);
    return make("span", "dismissed", {}, card.dismiss.title, undo);
  }

  async function dismissCard(card) {
    if (shopper().visitor_id) track("dismiss", card.source); // for the list's report
    await dismiss(card.item.item_id);
    card.querySelector("button").focus();
  }

  const announce = () => void dispatchEvent(new Event(CHANGED));
  const controls = async () => withLocal(await send({}));

  async function optOut() {
    await restrict({ opted_out: true }, { opted_out: true });
    refresh();
    announce();
  }

  async function optIn() {
    await relax({ opted_out: false }, () => ({ opted_out: undefined }));
    refresh();
    announce();
  }

  async function dismiss(item) {
    const items = [String(item)];
    await restrict({ dismiss: { items } }, { items: distinct(choices().items, items).slice(-MOST_KEPT) });
    redraw(items, true);
    announce();
  }

  /** Take a product's id, or `{items, brands, categories}`. */
  async function restore(what) {
    const restored = typeof what == "object" ? what : { items: [String(what)] }, items = restored.items ?? [];
    await relax({ restore: restored }, () => ({ items: choices().items.filter((item) => !items.includes(item)) }));
    if (!redraw(items, false)) refresh();
    announce();
  }

  async function titlesOf(items) {
    const titles = new Map();
    for (let at = 0; at < items.length; at += MOST_NAMED) {
      const answer = await call("products", { item_ids: items.slice(at, at + MOST_NAMED) });
      for (const { item_id, title } of answer.items) titles.set(item_id, title);
    }
    return titles;
  }

  function show(element) {
    if (element.shadowRoot) return;
    const label = (name) => element.dataset[name] || LABELS[name];
    const personal = make("input", "switch", { type: "checkbox", disabled: true });
    const heading = make("p", "heading", { hidden: true }, label("dismissed"));
    const list = make("ul", "list", {}), status = make("p", "status", { role: "status" });
    const root = Object.assign(element.attachShadow({ mode: "open" }), { adoptedStyleSheets: [sheet] });
    root.append(make("label", "personal", {}, personal, label("personal")), heading, list, status);

    function report(saving, undo) {
      status.textContent = "";
      saving.then(() => (status.textContent = label("saved")), () => {
        status.textContent = label("unsaved");
        undo?.();
      });
    }

    function line(name, what) {
      const onclick = () => report(restore(what).then(() => personal.focus()));
      const button = make("button", "restore", { ariaLabel: `${label("restore")}: ${name}`, onclick }, label("restore"));
      return make("li", "entry", {}, make("span", "name", {}, name), button);
    }

    let turn = 0;
    async function load() {
      const mine = ++turn, { opted_out, dismissed } = await controls(), titles = await titlesOf(dismissed.items);
      if (mine != turn) return;
      Object.assign(personal, { checked: !opted_out, disabled: false });
      list.replaceChildren(
        ...dismissed.items.map((item) => line(titles.get(item) ?? label("unavailable"), item)),
        ...["brands", "categories"].flatMap((kind) => dismissed[kind].map((name) => line(name, { [kind]: [name] }))),
      );
      heading.hidden = !list.childElementCount;
    }
    const reload = () => load().catch(() => (status.textContent ||= label("unloaded")));

    personal.onchange = () => report(personal.checked ? optIn() : optOut(), () => (personal.checked = !personal.checked));
    for (const type of [CHANGED, "storage"]) addEventListener(type, reload);
    reload();
  }

  return { controls, optOut, optIn, dismiss, dismissCard, restore, resume, show };
}
