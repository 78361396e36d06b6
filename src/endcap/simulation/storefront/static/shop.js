// The parts of the demo shop that are not lists. All of their data comes from the public API, through the widget.
const { page, shopper } = document.body.dataset;
const asked = new URLSearchParams(location.search);
const CART = `endcap-demo-cart-${shopper}`;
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

function saveCart(cart) {
  localStorage.setItem(CART, JSON.stringify([...cart]));
  $("#count").textContent = [...cart.values()].reduce((sum, quantity) => sum + quantity, 0);
}

async function frame() {
  addEventListener("pageshow", () => saveCart(readCart()));
  const menu = $("#shoppers");
  addEventListener("click", (event) => (menu.open &&= menu.contains(event.target)));
  addEventListener("keydown", (event) => (menu.open &&= event.key != "Escape"));
  $("form", menu).onsubmit = () => {
    endcap.consent(false); // or this visit would become the next shopper's history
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
    const cart = readCart();
    saveCart(cart.set(item_id, Math.min((cart.get(item_id) ?? 0) + 1, MOST_OF_ONE)));
    await endcap.track("cart", { item_id, quantity: 1 });
    $("#added").replaceChildren("Added. ", make("a", { href: "/cart", textContent: "View your cart" }));
  };
}

async function cart() {
  const saved = readCart();
  const onSale = await products([...saved.keys()]);
  const lines = new Map(onSale.map((each) => [each.item_id, saved.get(each.item_id) ?? 1]));
  const row = make("endcap-row");

  function changed() {
    saveCart(lines);
    const total = onSale.reduce((sum, each) => sum + each.price * (lines.get(each.item_id) ?? 0), 0);
    $("#total").textContent = endcap.money(total);
    $("#cart").hidden = !lines.size;
    $("#no-lines").hidden = lines.size;
    const [placement, heading] = lines.size ? ["cart", "Goes well with your cart"] : ["home", "You may like"];
    const wanted = { placement, heading, n: "6", cart: JSON.stringify([...lines.keys()]) };
    for (const [name, value] of Object.entries(wanted)) if (row.getAttribute(name) != value) row.setAttribute(name, value);
  }

  for (const each of onSale) {
    const line = $("#lines").appendChild(fill(copyOf("#line"), each));
    const quantity = Object.assign($("input", line), { value: lines.get(each.item_id), ariaLabel: `Quantity of ${each.title}` });
    $("a", line).href = pageOf(each);
    quantity.onchange = () => quantity.reportValidity() && changed(lines.set(each.item_id, quantity.valueAsNumber));
    $("button", line).onclick = () => {
      line.remove();
      lines.delete(each.item_id);
      changed();
      $("h1").focus();
    };
  }

  async function order() {
    const body = JSON.stringify({ visitor_id: endcap.shopper().visitor_id, lines: Object.fromEntries(lines) });
    const response = await fetch("/order", { method: "POST", headers: { "Content-Type": "application/json" }, body });
    if (!response.ok) throw (await response.json()).error;
    lines.clear();
    $("#no-lines h2").textContent = "Thank you. Your pretend order is placed.";
    changed();
    $("h1").focus();
  }
  $("#order").onclick = ({ target }) => {
    target.disabled = true;
    order().catch(report).finally(() => (target.disabled = false));
  };
  changed();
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
    const answers = { ...endcap.shopper(), items: picked.getAll("items"), categories: picked.getAll("categories") };
    endcap.call("onboarding", answers).then(() => location.assign("/"), report);
  };
}

Promise.all([frame(), { home, product, cart, picks }[page]?.()]).catch(report);
