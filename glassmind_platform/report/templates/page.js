// The pages work without this. It adds the search, and says when what is shown has grown old.
const isLive = document.documentElement.classList.contains("live");
const form = document.querySelector(".filters");

function filter() {
  const { q, state, agent } = Object.fromEntries(new FormData(form));
  const words = q.toLowerCase().split(/\s+/);
  const rows = [...document.querySelectorAll("#all-claims tbody tr")];
  for (const row of rows) {
    const text = `${row.dataset.agent} ${row.dataset.state} ${row.cells[1].textContent}`.toLowerCase();
    const fits = [[state, row.dataset.state], [agent, row.dataset.agent]].every(([asked, own]) => !asked || asked === own);
    row.hidden = !(fits && words.every((word) => text.includes(word)));
  }
  const count = rows.filter((row) => !row.hidden).length;
  form.querySelector("output").value = count === rows.length ? "" : count ? `${count} of ${rows.length}` : "No claim matches";
}

function search() {
  form.elements.q.focus({ preventScroll: true });
  document.getElementById("all-claims").scrollIntoView();
}

if (form) {
  form.hidden = false;
  for (const [name, value] of new URLSearchParams(location.search)) {
    if (["q", "state", "agent"].includes(name)) form.elements[name].value = value;
  }
  form.addEventListener("input", () => {
    filter();
    const asked = new URLSearchParams([...new FormData(form)].filter(([, value]) => value));
    if (isLive) history.replaceState(null, "", `./${asked.size ? "?" : ""}${asked}`);
  });
  form.addEventListener("submit", (event) => event.preventDefault());
  form.elements.q.addEventListener("keydown", (event) => {
    if (event.key !== "Enter") return;
    event.preventDefault();
    document.querySelector("#all-claims tbody tr:not([hidden]) a[href]")?.click();
  });
  for (const count of document.querySelectorAll(".tally a")) {
    count.addEventListener("click", () => form.querySelector(`[name=state][value=${count.dataset.state}]`).click());
  }
  addEventListener("pageshow", filter);
  filter();
}

addEventListener("keydown", (event) => {
  if (event.key !== "/" || event.ctrlKey || event.metaKey || event.target.matches("input[type=search], select")) return;
  event.preventDefault();
  if (form?.offsetParent) search();
  else location.assign(isLive ? "./#all-claims" : "#all-claims");
});

function arrive() {
  const page = document.querySelector(":target")?.closest(".page") ?? document.querySelector(".page");
  document.title = `${page.dataset.title} · Glass Mind`;
  if (form && location.hash === "#all-claims") search();
}
addEventListener("hashchange", arrive);
addEventListener("load", () => setTimeout(arrive));

// A served page is timed by this browser's clock alone, which may differ from the server's.
const madeAt = isLive ? Date.now() : Date.parse(document.querySelector(".as-of time").dateTime);
function age() {
  const minutes = Math.floor((Date.now() - madeAt) / 60_000);
  const [count, unit] = minutes >= 1440 ? [minutes / 1440, "day"] : minutes >= 60 ? [minutes / 60, "hour"] : [minutes, "minute"];
  const ago = new Intl.RelativeTimeFormat("en").format(-Math.floor(count), unit);
  for (const notice of document.querySelectorAll(".aged")) {
    notice.hidden = minutes < (isLive ? 5 : 1440);
    notice.textContent = isLive ? `This page was loaded ${ago}. Reload it to see how things stand now.` : `This file was exported ${ago}. Things may have changed since.`;
  }
}
age();
setInterval(age, 60_000);
