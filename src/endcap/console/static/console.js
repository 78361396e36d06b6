// What htmx and plain forms do not do by themselves. It never makes markup from text.
"use strict";

const one = (selector, within = document) => within.querySelector(selector);

function on(type, selector, handle) {
  document.addEventListener(type, (event) => {
    const element = event.target.closest?.(selector);
    if (element) handle(element, event);
  }, true);
}

function complain(text) {
  const notice = Object.assign(document.createElement("div"), { className: "notice failed", textContent: text });
  notice.dataset.remove = ".notice";
  one("#notices").replaceChildren(notice);
}

function edited(form) {
  if (one("#measure")) htmx.trigger("#measure", "htmx:abort"); // its answer is about an older draft
  one("#cost")?.replaceChildren();
  one(".notice.failed")?.remove();
  form?.dispatchEvent(new Event("edited"));
}

function showFieldsFor(form) {
  const chosen = form.elements[form.dataset.switch].value;
  for (const field of form.querySelectorAll("[data-for]")) field.hidden = !field.dataset.for.split(" ").includes(chosen);
}

// Signing in
const signIn = one("#sign-in");
if (signIn) {
  signIn.elements.zone.value = Intl.DateTimeFormat().resolvedOptions().timeZone;
  if (location.hash) {
    signIn.elements.key.value = location.hash.slice(1);
    history.replaceState(null, "", location.pathname + location.search);
    signIn.submit();
  }
}

// Forms
document.querySelectorAll("[data-switch]").forEach(showFieldsFor);
on("input", "[data-switch]", (form, event) => {
  showFieldsFor(form);
  if (!event.target.closest(".finder, [name=name]")) edited(form);
});
on("submit", "form[method=post]", (form, event) => {
  // A half-typed or impossible date would be sent as a blank.
  const unreadable = [...form.elements].find((field) => field.validity?.badInput && !field.closest("[hidden]"));
  if (unreadable) {
    unreadable.focus();
    complain(`Nothing was saved. That ${unreadable.type} is not complete, or not a real one: correct it, or clear it.`);
  }
  if (unreadable || one(".busy", form) || (form.dataset.ask && !confirm(form.dataset.ask))) event.preventDefault();
  else event.submitter?.classList.add("busy");
});
addEventListener("pageshow", () => document.querySelectorAll(".busy").forEach((each) => each.classList.remove("busy")));
on("change", ".column select", (select) => {
  select.nextElementSibling.textContent = select.selectedOptions[0].dataset.note ?? "";
});
on("keydown", ".builder input", (input, event) => {
  if (event.key !== "Enter") return;
  event.preventDefault();
  one("button", input.parentElement).click();
});
on("htmx:afterRequest", "[data-fill]", (button, { detail }) => {
  if (detail.xhr.status !== 200) return;
  button.form.elements[button.dataset.fill].value = detail.xhr.responseText;
  one("input", button.parentElement).value = "";
  edited(button.form);
});

// Uploads
on("htmx:confirm", "#upload", (form, event) => {
  const files = [...form.querySelectorAll("[type=file]")].flatMap((input) => [...input.files]);
  if (files.reduce((sum, file) => sum + file.size, 0) <= form.dataset.limit) return;
  event.preventDefault();
  complain("These files are too large together. Zip them, or upload one at a time.");
});
on("htmx:xhr:progress", "#upload", (form, { detail }) => {
  if (detail.total) one("progress", form).value = detail.loaded / detail.total;
});

// Search boxes
function closeMenus(unless) {
  for (const found of document.querySelectorAll(".found")) found.hidden = !found.parentElement.contains(unless);
}
for (const type of ["click", "focusin"]) document.addEventListener(type, (event) => closeMenus(event.target));
on("input", ".finder", closeMenus);
on("keydown", ".finder", (finder, event) => {
  const stops = [...finder.querySelectorAll("input, .menu .line")];
  const at = stops.indexOf(document.activeElement);
  if (event.key === "ArrowDown" || event.key === "ArrowUp") stops.at((at + (event.key === "ArrowUp" ? -1 : 1)) % stops.length).focus();
  else if (event.key === "Enter" && at === 0) stops[1]?.click();
  else if (event.key === "Escape") stops[0].focus(), closeMenus(null);
  else return;
  event.preventDefault();
});
document.addEventListener("keydown", (event) => {
  if (event.key !== "/" || event.target.closest("input, textarea, select") || !one("#find")) return;
  event.preventDefault();
  one("#find").focus();
});
on("click", "[data-choose]", (button) => {
  const form = button.form, line = button.nextElementSibling.content, input = one("input", button.closest(".finder"));
  if (!new FormData(form).getAll("items").includes(one("input", line).value)) one("#chosen").append(line);
  button.closest(".found").replaceChildren();
  input.value = "";
  input.focus();
  edited(form);
});

// Buttons
on("click", "[data-remove]", (button) => {
  const form = button.closest("#rule");
  button.closest(button.dataset.remove).remove();
  if (form) edited(form);
});
on("click", "[data-copy]", async (button) => {
  const text = document.getElementById(button.dataset.copy);
  getSelection().selectAllChildren(text);
  // A page served without TLS has no clipboard, and the selection has to do.
  const copied = await navigator.clipboard?.writeText(text.textContent).then(() => true, () => false);
  button.textContent = copied ? "Copied" : "Selected";
  setTimeout(() => (button.textContent = "Copy"), 2000);
});

// The dialog
on("htmx:afterSwap", "#dialog", (dialog) => {
  dialog.open || dialog.showModal();
  (one("[autofocus]", dialog) ?? one("button", dialog)).focus();
});
on("htmx:afterSwap", "#notices", () => one("#dialog").close());
on("click", "#dialog", (dialog, event) => {
  if (event.target === dialog || event.target.closest("[data-close]")) dialog.close();
});

// Trouble
on("error", ".picture img", (image) => image.remove());
for (const image of document.images) if (image.complete && !image.naturalWidth && image.currentSrc) image.remove();
for (const type of ["htmx:sendError", "htmx:responseError"]) {
  document.addEventListener(type, () => complain("The server does not answer. What you entered is still here; try again in a moment."));
}
on("htmx:beforeRequest", "[data-polls]", (_, event) => document.hidden && event.preventDefault());
on("htmx:afterRequest", ":has(> .tall)", (section, { detail }) => {
  if (detail.elt === section && detail.xhr.status !== 200) one(".tall", section).textContent = "This could not be loaded. Reload the page to try again.";
});
