// endcap's widget: <endcap-row>, <endcap-event>, <endcap-controls> and window.endcap.
(() => {
  if (customElements.get("endcap-row")) return;
  const { src, dataset: config } = document.currentScript;
  const VISITOR = "endcap-visitor", CHOICES = "endcap-choices", queue = [];
  const root = document.documentElement;
  const attempt = (work) => { try { return work(); } catch {} };
  const warn = (error) => console.warn("endcap:", error.message || error);
  const read = (key) => attempt(() => localStorage[key]);
  // Returns whether the browser kept it.
  const store = (key, value) => attempt(() => (value ? (localStorage[key] = value) : delete localStorage[key]));
  let visitor = read(VISITOR), refused, sent, loading, failures = 0;

  if (parseInt(config.token) * 1000 < Date.now()) delete config.user; // a cached page: go on as a visitor

  const shopper = () => ({
    ...(visitor && { visitor_id: visitor }),
    ...(config.user && { user_id: config.user, user_token: config.token }),
  });

  async function call(path, body, needsCustomer) {
    const response = await fetch(new URL(`v1/${path}`, src), {
      method: body ? "POST" : "GET",
      headers: { Authorization: `Bearer ${config.key}`, "Content-Type": "application/json" },
      body: JSON.stringify(body),
      keepalive: /events|controls/.test(path),
      signal: AbortSignal.timeout(8000),
    }).catch(({ message }) => {
      throw Error(`${message}. Is the service up, and is ${location.origin} in ENDCAP_CORS_ORIGINS?`);
    });
    const answer = await response.json();
    if (response.status == 403 && body?.user_id && !needsCustomer) {
      warn(answer.error); // a cached page's token has expired: go on as a visitor
      delete config.user;
      return call(path, { ...body, user_id: undefined });
    }
    if (!response.ok) throw answer.error;
    return answer;
  }

  function flush() {
    if (refused || choices().opted_out) queue.length = 0;
    while (visitor && queue.length) {
      const { user_token, ...who } = shopper();
      const events = queue.splice(0, 100).map((event) => ({ ...who, ...event }));
      const sending = call("events", { events, user_token }).then((got) => got.rejected.forEach((one) => warn(one.error)), warn);
      sent = Promise.all([sent, sending]);
    }
    return sent;
  }

  function track(event, fields) {
    queue.push({ ...fields, event });
    return flush();
  }

  function consent(given) {
    const was = refused, had = visitor;
    refused = !given;
    visitor = given && (had || crypto.getRandomValues(new BigUint64Array(2)).join("-"));
    store(VISITOR, visitor);
    handOver(!had);
    flush();
    if (refused ? had || (config.user && !was) : was && config.user) refresh();
  }

  // A visitor's choices stay in their browser, so that they hold with no id, and while the service is down.
  const choices = () => ({ items: [], ...attempt(() => JSON.parse(read(CHOICES))) });

  // What changes those choices comes in a second script, since most visits never need it.
  const controls = () => (loading ||= import(new URL(`widget-controls.js?${failures}`, src)).then(
    ({ setUp }) => setUp({ config, track, call, shopper, choices, keep: (text) => store(CHOICES, text), flush, refresh, allRows }),
    (error) => {
      loading = null;
      failures++; // a browser does not ask twice for an address that failed
      throw error;
    },
  ));
  const control = (name) => async (given) => (await controls())[name](given);

  const handOver = (isNew) => read(CHOICES) && control("resume")(isNew).catch(warn);

  function make(tag, part, properties, ...children) {
    const element = Object.assign(document.createElement(tag), properties);
    element.part = part;
    element.append(...children.filter(Boolean));
    return element;
  }

  function webAddress(text, base = location) {
    const url = text && attempt(() => new URL(text, base));
    return /^https?:$/.test(url?.protocol) && url.href;
  }

  const isCode = (text) => /^[a-z]{3}$/i.test(text);
  if (config.currency && !isCode(config.currency)) warn("data-currency takes a code, such as USD.");
  function money(price, currency) {
    currency ||= config.currency;
    const format = isCode(currency) ? { style: "currency", currency } : { minimumFractionDigits: 2 };
    return attempt(() => price.toLocaleString(root.lang || [], format));
  }

  const seen = new IntersectionObserver((entries) => {
    for (const { target, intersectionRatio } of entries) {
      if (intersectionRatio < 0.5) continue;
      seen.unobserve(target);
      queue.push({ ...target.source, event: "impression" });
    }
    flush();
  }, { threshold: 0.5 });

  function card(item, { recommendation_id, title }, isListing) {
    const { item_id, reason } = item, source = { item_id, recommendation_id };
    const href = webAddress(config.link?.replace("{id}", encodeURIComponent(item_id)) || item.url);
    const picture = webAddress(item.image_url, config.pictures);
    const why = !item.sponsored && reason.text != title && reason.text;
    const report = (event) => event.button < 2 && track("click", source);
    const link = make("a", "link", href && { href, onclick: report, onauxclick: report },
      make("span", "picture", {}, picture &&
        make("img", "image", { alt: "", loading: "lazy", src: picture, onerror() { this.remove(); } })),
      item.sponsored && make("span", "sponsored", {}, config.sponsored || "Sponsored"),
      make("span", "title", {}, item.title),
      make("span", "price", {}, money(item.price, item.currency)));
    const label = config.dismiss || "Not interested";
    const failure = make("p", "failure", { role: "alert" }, config.unsaved || "Not saved. Try again.");
    const dismiss = !isListing && make("button", "dismiss", {
      title: label,
      ariaLabel: `${label}: ${item.title}`,
      onclick: () => control("dismissCard")(element).catch(() => element.append(failure)),
    }, "\xd7");
    const element = make("li", "card", {
      source, item, failure, dismiss,
      onpointerenter: () => controls().catch(warn), // so that a dismissal holds if the network then fails
    }, link, why && make("p", "reason", {}, why), dismiss);
    // A browser leaves a card where it is if any of it shows. A click must not move it from under the pointer.
    element.addEventListener("focusin", ({ target }) =>
      target.matches(":focus-visible") && element.scrollIntoView({ block: "nearest" }));
    seen.observe(element);
    return element;
  }

  const sheet = new CSSStyleSheet;
  sheet.replaceSync(`
:host{display:block;min-width:0}:host([hidden]){display:none}
section{margin-block:var(--endcap-space,2em)}h2{margin:0 0 .7em;font-size:1.3em}
ul{display:grid;grid:auto/auto-flow var(--endcap-card,11em);gap:1.6em var(--endcap-gap,1em);margin:0;padding:0 0 .6em;list-style:none;overflow-x:auto;scrollbar-width:thin}
:host([layout=grid]) ul{grid:auto-flow/repeat(auto-fill,minmax(var(--endcap-card,11em),1fr))}
li{position:relative;overflow-wrap:anywhere}a{color:inherit;text-decoration:none}span,a{display:block}
a:hover [part=title]{text-decoration:underline}:focus-visible{outline:2px solid;outline-offset:-2px}
[part=picture]{aspect-ratio:1;margin-bottom:.65em;overflow:hidden;border-radius:var(--endcap-radius,.5em);background:#8882}
img{display:block;width:100%;aspect-ratio:1;object-fit:cover}
[part=price]{margin-top:.15em;font-weight:600}p{margin:.3em 0 0;font-size:.85em;opacity:.8}
button{font:inherit;cursor:pointer}[part=dismissed]{display:grid;place-content:center;gap:.5em;aspect-ratio:1}
[part=dismiss],[part=sponsored]{position:absolute;top:8px;border:0;border-radius:1em;background:#fff;color:#222}
[part=sponsored]{inset-inline-start:8px;padding:.2em .7em;font-size:.8em}
[part=dismiss]{inset-inline-end:8px;width:28px;height:28px;padding:0;font:18px/1 sans-serif}
@media(hover:hover){li:not(:hover,:focus-within) [part=dismiss]{opacity:0}}`);

  const ids = (text) => (text[0] == "[" ? JSON.parse(text) : text.split(",").map((id) => id.trim()).filter(Boolean));

  const allRows = () => root.querySelectorAll("endcap-row");

  class Row extends HTMLElement {
    static observedAttributes = ["placement", "page", "item", "cart", "query", "filter", "n", "heading"];
    #turn = 0;

    constructor() {
      super();
      this.attachShadow({ mode: "open" }).adoptedStyleSheets = [sheet];
      this.#show("", []);
    }
    connectedCallback() { this.refresh(); }
    attributeChangedCallback() { this.refresh(); }

    get cards() { return [...this.shadowRoot.querySelectorAll("li")]; }

    refresh() { return (this.loaded = this.#load(++this.#turn)); }

    async #load(turn) {
      // Changes made together ask once, and a list reflects the events before it.
      await new Promise((resume) => setTimeout(resume));
      await sent;
      if (turn != this.#turn || !this.isConnected) return;
      const rows = await this.#rows().catch(warn);
      if (turn == this.#turn) this.#show(rows?.length ? "ready" : rows ? "empty" : "failed", rows || []);
    }

    async #rows() {
      const get = (name) => this.getAttribute(name) || undefined, name = get("page");
      const placement = get("placement"), query = get("query"), item_id = get("item");
      const isListing = query || placement == "rank", exclude = isListing ? [] : choices().items;
      for (const above of this.hasAttribute("distinct") ? allRows() : []) {
        if (above == this) break;
        await above.loaded;
        above.cards.forEach((shown) => exclude.push(shown.source.item_id));
      }
      const asked = {
        ...shopper(), n: +get("n") || 8, filter: get("filter"), cart: ids(get("cart") || ""), exclude,
        opted_out: refused || choices().opted_out, market: config.market, fields: ["price", "currency", "image_url", "url"],
        context: { language: root.lang || null, device: innerWidth < 768 ? "mobile" : "desktop" },
      };
      const list = (cursor) => call("recommend", { ...asked, placement, item_id, query, cursor });
      const answer = await (name ? call("pages", { ...asked, name, item_id }) : list());
      if (answer.fallback && (item_id || placement == "similar")) warn(`Nothing is known of item="${item_id}". Is it the catalogue's id?`);
      return (answer.rows || [answer]).filter((row) => row.items.length).map((row) => {
        const title = row.title || get("heading"), cards = make("ul", "list");
        const more = make("button", "more", {}, config.more || "Show more");
        function add(page) {
          cards.append(...page.items.map((item) => card(item, { ...page, title }, isListing)));
          cards.tabIndex = cards.querySelector("[href]") ? -1 : 0; // with no link, keys must still scroll it
          more.hidden = !isListing || !page.next_cursor;
          more.onclick = () => {
            more.onclick = null;
            list(page.next_cursor).then(add, () => add({ ...page, items: [] }));
          };
        }
        add(row);
        return make("section", "row", {}, title && make("h2", "heading", {}, title), cards, get("layout") && more);
      });
    }

    #show(state, rows) {
      this.shadowRoot.replaceChildren(...(rows.length ? rows : [document.createElement("slot")]));
      if (state) this.setAttribute("state", state);
    }
  }

  const refresh = () => allRows().forEach((row) => row.refresh?.());
  const early = window.endcap?.early; // calls that the page made before this script ran
  window.endcap = { track, consent, refresh, call, shopper, money };
  for (const name of ["controls", "optOut", "optIn", "dismiss", "restore"]) endcap[name] = control(name);
  config.consent ? consent(config.consent == "true") : handOver();
  early?.forEach(([name, ...given]) => endcap[name](...given));
  const link = new URLSearchParams(location.search), recommendation_id = link.get("endcap_list"); // from a mailing
  if (recommendation_id) track("click", { recommendation_id, item_id: link.get("endcap_item") });
  addEventListener("pageshow", (event) => event.persisted && refresh());
  addEventListener("storage", ({ key, newValue }) => {
    if (key == VISITOR) newValue ? (visitor = newValue, refused = false) : consent(false);
    if (key == CHOICES) refresh();
  });
  const define = (name, element) => customElements.define(`endcap-${name}`, element);
  define("controls", class extends HTMLElement {
    connectedCallback() { control("show")(this).catch(warn); }
  });
  define("event", class extends HTMLElement {
    connectedCallback() {
      const get = (name) => this.getAttribute(name);
      this.reported ||= track(get("type") || "view", { item_id: get("item"), query: get("query") }) || true;
    }
  });
  define("row", Row);
  dispatchEvent(new Event("endcap-ready"));
})();
