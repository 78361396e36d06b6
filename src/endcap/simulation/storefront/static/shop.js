// The parts of the demo shop that are not lists. All of their data comes from the public API, through the widget.
const { page, shopper } = document.body.dataset;
const asked = new URLSearchParams(location.search);
const CART = `endcap-demo-cart-${shopper}`;
const CONSENT = "endcap-demo-consent";
const MOST_OF_ONE = 99;

const $ = (selector, within = document) => within.querySelector(selector);
const make = (tag, properties) => Object.assign(document.createElement(tag), properties);
const copyOf = (template) => $(template).content.firstElementChild.cloneNode(true);
const pageOf = (product) => `/product?${new URLSearchParams({ id: product.item_id })}`;
const categoryLink = (name) => make("a", { textContent: name, href: `/category?${new URLSearchParams({ name })}` });
const products = async (item_ids) => (await endcap.call("products", { item_ids })).items;
const choices = endcap.call("onboarding?n=12");
const choiceProducts = async () => products((await choices).items.map((item) => item.item_id));

function report(error) {
  Object.assign($("#problem"), { hidden: false, textContent: `Part of this page did not load (${error.message}). Reload it to try again.` });
}

function pictureOf(product) {
  if (!product.image_url) return "";
  return make("img", { src: product.image_url, alt: "", onerror() { this.remove(); } });
}

function fill(element, product) {
  const shown = { ...product, picture: pictureOf(product), price: endcap.money(product.price) };
  for (const field of element.querySelectorAll("[data-field]")) field.replaceChildren(shown[field.dataset.field] ?? "");
  return element;
}

const readCart = () => new Map(JSON.parse(localStorage.getItem(CART)));

function showCount() {
  $("#count").textContent = [...readCart().values()].reduce((sum, quantity) => sum + quantity, 0);
}

// Each change starts from what is stored, since another tab may have changed it.
function changeCart(change) {
  const cart = readCart();
  change(cart);
  localStorage.setItem(CART, JSON.stringify([...cart]));
  showCount();
}

// The banner owns the answer, and tells the widget on every page.
function consentBanner() {
  const banner = $("#consent");
  function follow() {
    const answer = localStorage.getItem(CONSENT);
    banner.hidden = answer != null;
    if (answer) endcap.consent(answer == "accepted");
  }
  for (const button of banner.querySelectorAll("button")) {
    button.onclick = () => follow(localStorage.setItem(CONSENT, button.value));
  }
  $("#cookies").onclick = () => {
    banner.hidden = false;
    $("button", banner).focus();
  };
  addEventListener("storage", ({ key }) => key == CONSENT && follow());
  follow();
}

async function frame() {
  consentBanner();
  for (const type of ["pageshow", "storage"]) addEventListener(type, showCount);
  const menu = $("#shoppers");
  addEventListener("click", (event) => (menu.open &&= menu.contains(event.target)));
  addEventListener("keydown", (event) => (menu.open &&= event.key != "Escape"));
  $("form", menu).onsubmit = () => {
    endcap.consent(false); // or this visit would become the next shopper's history
    localStorage.removeItem("endcap-choices");
    localStorage.removeItem("endcap-demo-cart-");
  };
  for (const name of (await choices).categories.slice(0, 10)) {
    const link = $("#categories").appendChild(categoryLink(name));
    if (name == asked.get("name")) link.ariaCurrent = "page";
  }
}

async function home() {
  for (const product of (await choiceProducts()).filter((each) => each.image_url).slice(0, 3)) {
    const link = make("a", { href: pageOf(product), className: "picture", ariaLabel: product.title });
    $("#window").appendChild(link).append(pictureOf(product));
  }
}

async function product() {
  const [found] = await products([asked.get("id") ?? ""]);
  if (!found) {
    $("#product").remove();
    $("#missing").hidden = false;
    return;
  }
  const { item_id } = found;
  endcap.track("view", { item_id });
  document.title = document.title.replace("Product", () => found.title);
  fill($("#product"), { ...found, category: found.category && categoryLink(found.category) }).ariaBusy = false;
  $("#add").onclick = async () => {
    const quantity = (readCart().get(item_id) ?? 0) + 1;
    if (quantity > MOST_OF_ONE) return ($("#added").textContent = `Your cart has ${MOST_OF_ONE}, the most that one order takes.`);
    changeCart((cart) => cart.set(item_id, quantity));
    await endcap.track("cart", { item_id, quantity: 1 });
    $("#added").replaceChildren("Added. ", make("a", { href: "/cart", textContent: "View your cart" }));
  };
}

async function cart() {
  const row = make("endcap-row"), lines = new Map(); // by product: its card and its line on the page

  function addLine(product) {
    const { item_id } = product, line = $("#lines").appendChild(fill(copyOf("#line"), product));
    const quantity = Object.assign($("input", line), { ariaLabel: `Quantity of ${product.title}` });
    $("a", line).href = pageOf(product);
    quantity.onchange = () => {
      if (!quantity.reportValidity()) return;
      changeCart((cart) => cart.set(item_id, quantity.valueAsNumber));
      show().catch(report);
    };
    $("button", line).onclick = async () => {
      changeCart((cart) => cart.delete(item_id));
      await endcap.track("cart_remove", { item_id });
      await show().catch(report);
      $("h1").focus();
    };
    lines.set(item_id, { product, line, quantity });
  }

  async function show() {
    const unknown = [...readCart().keys()].filter((item_id) => !lines.has(item_id));
    const onSale = unknown.length ? await products(unknown) : [];
    for (const product of onSale) if (!lines.has(product.item_id)) addLine(product);
    const gone = unknown.filter((item_id) => !lines.has(item_id));
    if (gone.length) changeCart((cart) => gone.forEach((item_id) => cart.delete(item_id)));

    const cart = readCart();
    let total = 0;
    for (const [item_id, { product, line, quantity }] of lines) {
      if (!cart.has(item_id)) {
        line.remove();
        lines.delete(item_id);
        continue;
      }
      if (!quantity.value || quantity.validity.valid) quantity.value = cart.get(item_id); // a refused entry stays in sight
      total += product.price * cart.get(item_id);
    }
    $("#total").textContent = endcap.money(total);
    $("#cart").hidden = !lines.size;
    $("#no-lines").hidden = lines.size;
    const [placement, heading] = lines.size ? ["cart", "Goes well with your cart"] : ["home", "You may like"];
    const wanted = { placement, heading, n: "6", cart: JSON.stringify([...lines.keys()]) };
    for (const [name, value] of Object.entries(wanted)) if (row.getAttribute(name) != value) row.setAttribute(name, value);
  }

  async function order() {
    if (![...lines.values()].every(({ quantity }) => quantity.reportValidity())) return;
    const ordered = Object.fromEntries([...lines].map(([item_id, { quantity }]) => [item_id, quantity.valueAsNumber]));
    const body = JSON.stringify({ visitor_id: endcap.shopper().visitor_id || undefined, lines: ordered });
    const response = await fetch("/order", { method: "POST", headers: { "Content-Type": "application/json" }, body });
    if (!response.ok) throw (await response.json()).error;
    changeCart((cart) => Object.keys(ordered).forEach((item_id) => cart.delete(item_id)));
    $("#no-lines h2").textContent = "Thank you. Your pretend order is placed.";
    await show();
    $("h1").focus();
  }
  $("#order").onclick = ({ target }) => {
    target.disabled = true;
    order().catch(report).finally(() => (target.disabled = false));
  };
  addEventListener("storage", ({ key }) => key == CART && show().catch(report));
  await show();
  $("#suggestions").append(row);
}

async function picks() {
  const form = $("#picks");
  const offer = (place, template, value, shown) => ($("input", $(place).appendChild(fill(copyOf(template), shown))).value = value);
  for (const each of await choiceProducts()) offer("#item-picks", "#tile", each.item_id, each);
  for (const title of (await choices).categories) offer("#category-picks", "#chip", title, { title });
  form.onchange = () => {
    const count = [...new FormData(form)].length;
    $("#picked").textContent = count ? `${count} picked` : "Nothing picked yet";
    $("button", form).disabled = !count;
  };
  form.onsubmit = (event) => {
    event.preventDefault();
    const picked = new FormData(form);
    if (!Object.keys(endcap.shopper()).length) {
      $("#picked").textContent = "Accept cookies first, or the shop cannot remember your picks.";
      return $("#cookies").click();
    }
    const answers = { ...endcap.shopper(), items: picked.getAll("items"), categories: picked.getAll("categories") };
    endcap.call("onboarding", answers).then(() => location.assign("/"), report);
  };
}

Promise.all([frame(), { home, product, cart, picks }[page]?.()]).catch(report);
