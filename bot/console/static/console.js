// Keeps the parts of a page that are marked data-live fresh, and sends forms without losing what was typed.
// The server renders everything, and every page works without this.
"use strict";

const byId = (id) => document.getElementById(id);
const parse = async (response) => new DOMParser().parseFromString(await response.text(), "text/html");
// What the server last said for each live part. The part itself changes as people open things in it.
const rendered = new WeakMap();
// Counts forms, so that a refresh from before one cannot undo what it showed.
let sent = 0;
let shown = location.pathname;
let noticeTimer;

function remember() {
  for (const part of document.querySelectorAll("[data-live]")) rendered.set(part, part.innerHTML);
}

// Leaves alone a part in which someone is confirming or selecting, and keeps its focus and open sections.
function update(part, fresh) {
  const selection = getSelection();
  const selecting = !selection.isCollapsed && part.contains(selection.anchorNode);
  if (rendered.get(part) === fresh.innerHTML || selecting || part.querySelector(":popover-open")) return;
  rendered.set(part, fresh.innerHTML);
  const controls = () => [...part.querySelectorAll("a, button, summary")];
  const identity = (control) => control.outerHTML + (control.form?.elements.namedItem("target")?.value ?? "");
  const focused = controls().filter((control) => control === document.activeElement).map(identity)[0];
  const opened = [...part.querySelectorAll("details[id][open]")].map((details) => details.id);
  part.replaceChildren(...fresh.childNodes);
  for (const id of opened) byId(id)?.setAttribute("open", "");
  controls().find((control) => identity(control) === focused)?.focus({ preventScroll: true });
  markTarget();
}

async function refresh() {
  const parts = document.querySelectorAll("[data-live]");
  const before = sent;
  if (parts.length === 0 || document.hidden) return;
  try {
    const response = await fetch(location.href, { headers: { "X-Refresh": "1" }, signal: AbortSignal.timeout(10000) });
    byId("stale").hidden = response.ok;
    if (!response.ok) return;
    const page = await parse(response);
    for (const part of before === sent ? parts : []) update(part, page.getElementById(part.id));
  } catch {
    byId("stale").hidden = false;
  }
}

async function keepFresh() {
  await refresh();
  setTimeout(keepFresh, 2000);
}

function markTarget() {
  const target = byId(location.hash.slice(1));
  document.querySelector(".target")?.classList.remove("target");
  target?.classList.add("target");
  target?.closest("details")?.setAttribute("open", "");
  return target;
}

function notify(...content) {
  byId("notice").replaceChildren(...content);
  clearTimeout(noticeTimer);
  noticeTimer = setTimeout(() => byId("notice").replaceChildren(), 15000);
}

function complain(form, text) {
  const message = Object.assign(document.createElement("p"), { className: "banner alarm", role: "alert", textContent: text });
  form.querySelector("[role=alert]")?.remove();
  if (form.querySelector("label, textarea")) return form.append(message);
  form.querySelector(":popover-open")?.hidePopover();
  notify(text);
}

async function send(form, submitter) {
  const response = await fetch(form.getAttribute("action"), { method: "POST", body: new FormData(form, submitter) });
  const page = await parse(response);
  if (response.status === 401) return complain(form, "Your session has ended. Sign in again in another tab, and then reload this one.");
  if (!response.ok) return complain(form, page.querySelector("[role=alert]")?.textContent ?? `That failed, with status ${response.status}.`);
  const moved = response.redirected && new URL(response.url).pathname !== location.pathname;
  if (moved) history.pushState(null, "", response.url);
  shown = location.pathname;
  const scrolled = moved || !response.redirected ? 0 : scrollY;
  document.title = page.title;
  byId("main").replaceChildren(...page.getElementById("main").childNodes);
  remember();
  notify(...page.getElementById("notice").childNodes);
  (document.querySelector(".alone [autofocus]") ?? byId("main")).focus({ preventScroll: true });
  scrollTo(0, scrolled);
}

addEventListener("submit", async (event) => {
  const form = event.target;
  if (form.method !== "post" || "plain" in form.dataset) return;
  event.preventDefault();
  if (form.ariaBusy) return;
  form.ariaBusy = "true";
  try {
    await send(form, event.submitter);
  } catch {
    complain(form, "Deputy did not answer. Reload the page to see whether that counted.");
  }
  form.ariaBusy = null;
  sent++;
});
addEventListener("popstate", () => shown === location.pathname || location.reload());
addEventListener("hashchange", () => markTarget()?.scrollIntoView());
document.addEventListener("visibilitychange", refresh);

remember();
markTarget()?.scrollIntoView();
notify(...byId("notice").childNodes);
setTimeout(keepFresh, 2000);
