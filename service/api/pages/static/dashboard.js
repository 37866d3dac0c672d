"use strict";
// On every page: actions, parts that keep themselves current, and searching as you type.

function complain(text) {
  const problem = document.getElementById("problem");
  problem.textContent = text[0].toUpperCase() + text.slice(1);
  problem.hidden = false;
  problem.scrollIntoView({ block: "nearest" });
}

// The server takes a signed-in browser's POST only with this header, which no other site can add.
document.addEventListener("submit", async (event) => {
  const form = event.target, button = form.querySelector("button");
  if (form.method !== "post") return;
  event.preventDefault();
  button.disabled = true;
  try {
    const response = await fetch(form.action, {
      method: "POST",
      headers: { "X-Lockstep-Page": "1", "Content-Type": "application/json" },
      body: JSON.stringify(Object.fromEntries(new FormData(form))),
    });
    const answer = await response.json().catch(() => ({}));
    if (!response.ok) throw new Error(answer.detail ?? `the server answered ${response.status}`);
    if (form.dataset.then) location.assign(form.dataset.then.replace("{id}", answer.id));
    else location.reload();
  } catch (error) {
    complain(error.message);
    button.disabled = false;
  }
});

// Replaces one part of the page with the server's current one. Focus and folds stay as they are.
async function refresh(id) {
  const address = location.href, response = await fetch(address);
  const fresh = new DOMParser().parseFromString(await response.text(), "text/html").getElementById(id);
  const old = document.getElementById(id);
  if (!fresh || address !== location.href) return;
  for (const fold of old.querySelectorAll("details[id]")) {
    fresh.querySelector(`#${fold.id}`)?.toggleAttribute("open", fold.open);
  }
  if (old.isEqualNode(fresh)) return;
  const focused = old.contains(document.activeElement) && document.activeElement.outerHTML;
  old.replaceWith(fresh);
  [...fresh.querySelectorAll("a, button, summary")].find((each) => each.outerHTML === focused)?.focus({ preventScroll: true });
}

(async () => {
  for (let part; (part = document.querySelector("[data-live]")); ) {
    await new Promise((wake) => setTimeout(wake, 1000 * part.dataset.live));
    const inUse = getSelection().toString() || part.querySelector("input:focus");
    if (!document.hidden && !inUse) await refresh(part.id).catch(() => {}); // it may be restarting
  }
})();

for (const form of document.querySelectorAll("[data-updates]")) {
  let timer;
  form.addEventListener("input", () => {
    clearTimeout(timer);
    timer = setTimeout(() => {
      const values = new FormData(form), names = [...form.elements].map((field) => field.name);
      view.set({ ...Object.fromEntries(names.map((name) => [name, values.get(name)])), page: "", under: "" });
      refresh(form.dataset.updates).catch((error) => complain(error.message));
    }, 120);
  });
}

document.addEventListener("keydown", (event) => {
  const search = document.querySelector("[type=search]");
  if (event.key === "/" && search && !event.target.matches("input, select")) {
    event.preventDefault();
    search.focus();
  }
});

document.getElementById("next-missed")?.addEventListener("click", () => {
  const starts = [...document.querySelectorAll(".missed:not(.missed + .missed)")];
  const next = starts.find((line) => +line.id.slice(1) > +location.hash.slice(2)) ?? starts[0];
  if (next) location.replace(`#${next.id}`);
});

const currentTab = document.querySelector(".bar nav [aria-current]");
if (currentTab) currentTab.parentNode.scrollLeft = currentTab.offsetLeft - innerWidth / 3;
