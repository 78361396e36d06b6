// Keeps what was typed into a form with `data-draft`, for this tab, through Back, a reload and a new sign-in.
// The draft includes the version that it was based on, so that it cannot overwrite a later one unnoticed.
"use strict";

function keepDraft(form) {
  const key = `endcap-draft ${location.pathname}${location.search}`;
  const store = () => sessionStorage.setItem(key, JSON.stringify([...new FormData(form)].filter(([name]) => name !== "csrf")));
  const isReturn = performance.getEntriesByType("navigation")[0].type !== "navigate" || document.referrer.includes("/console/sign-in");
  const kept = sessionStorage.getItem(key);

  if (form.dataset.draft === "sent") store(); // the server has drawn the draft itself
  else if (!isReturn) sessionStorage.removeItem(key);
  else if (kept) restoreDraft(form, new URLSearchParams(JSON.parse(kept)));
  for (const type of ["input", "edited", "submit"]) form.addEventListener(type, store);
}

async function restoreDraft(form, draft) {
  const chosen = one("#chosen", form);
  for (const field of form.querySelectorAll("[name]:not([name=csrf], [name=items], button)")) {
    if (field.matches("[type=checkbox], [type=radio]")) field.checked = draft.getAll(field.name).includes(field.value);
    else field.value = draft.get(field.name) ?? "";
    if (field.value && !field.matches("select, [type=checkbox]")) field.closest("details")?.setAttribute("open", "");
  }
  showFieldsFor(form);
  if (chosen) {
    // Bare fields hold the products until their lines arrive, so that an early save loses none.
    const items = draft.getAll("items");
    chosen.replaceChildren(...items.map((value) => Object.assign(document.createElement("input"), { type: "hidden", name: "items", value })));
    await htmx.ajax("POST", chosen.dataset.source, { source: chosen, target: chosen });
  }
  edited(form);
}

document.querySelectorAll("form[data-draft]").forEach(keepDraft);
