// Draws what details.py lists. Text reaches the page only as text nodes, never as markup.
"use strict";
const byId = (id) => document.getElementById(id);
const { texts, versions, results, tasks, cases, diffs, files, archive } = JSON.parse(byId("data").text);
const taskByKey = new Map(tasks.map((task) => [task.key, task]));
const OPENING = { characters: 600, lines: 12, diffLines: 40, cases: 3, tasks: 20 };
const TAGS = {
  worse: ["Got worse", "bad"],
  conflict: ["In conflict", "warn"],
  suspect: ["Suspect", "warn"],
  fails: ["Fails", "bad"],
  failed: ["Failed earlier", "plain"],
  quoted: ["Quoted in the skill", "plain"],
  passes: ["Passes", "good"],
  passed: ["Passed earlier", "plain"],
  retired: ["Retired", "plain"],
  erased: ["Erased", "plain"],
};

const counted = (number, noun) => `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;

function make(tag, className, ...children) {
  const element = document.createElement(tag);
  if (className) element.className = className;
  element.append(...children);
  return element;
}

// The button goes once it is used, and hands the focus to what it showed.
function moreButton(label, show) {
  const button = make("button", "more", label);
  button.onclick = () => {
    const shown = show();
    button.remove();
    if (!shown.matches("summary")) shown.tabIndex = -1;
    shown.focus({ preventScroll: true });
  };
  return button;
}

function longText(text, className) {
  const opening = text.slice(0, OPENING.characters).split("\n", OPENING.lines).join("\n");
  const isLong = text.length > opening.length + 80;
  const body = make("div", className, isLong ? `${opening.replace(/[\ud800-\udbff]$/, "")}…` : text);
  if (!isLong) return body;
  const showAll = () => Object.assign(body, { textContent: text });
  return make("div", "", body, moreButton(`Show all ${counted(text.length, "character")}`, showAll));
}

// The first items, and a button for the next `step` of them.
function paged(place, items, draw, first, step, noun) {
  const added = items.slice(0, first).map(draw);
  added.forEach((element) => place.append(element));
  const rest = items.slice(first);
  if (rest.length) {
    const label = rest.length > step ? `${step} more of ${counted(rest.length, noun)}` : `${counted(rest.length, `more ${noun}`)}`;
    place.append(moreButton(`Show ${label}`, () => paged(place, rest, draw, step, step, noun)));
  }
  return added[0]?.querySelector("summary") ?? added[0];
}

function drawDiff(place) {
  const kinds = { "+": "add", "-": "cut", "@": "gap" };
  const draw = (line) => make("div", kinds[line[0]] ?? "same", line.replace(/^@/, ""));
  place.className = "diff";
  paged(place, texts[diffs[place.dataset.diff]].split("\n"), draw, OPENING.diffLines, Infinity, "line");
}

function box(title, tone, ...content) {
  return make("div", `reply ${tone}`, make("span", "", title), ...content);
}

function reply(title, result) {
  const [score, text, feedback] = results[result];
  const verdict = score < 0 ? "not scored" : score === 1 ? "passed" : score ? `failed, scoring ${score}` : "failed";
  const tone = score < 0 ? "" : score === 1 ? "pass" : "fail";
  const why = texts[feedback] ? [longText(texts[feedback], "text about")] : [];
  return box(`${title} · ${verdict}`, tone, longText(texts[text] || "(no reply)", "mono"), ...why);
}

const expected = (task) => (texts[task.expected] ? [box("Expected", "", longText(texts[task.expected], "mono"))] : []);

function drawCases(place) {
  const { before, after } = place.dataset;
  const draw = ([key, ...pair]) => {
    const task = taskByKey.get(key);
    const link = Object.assign(make("a", "", texts[task.id]), { href: `#task-${key}` });
    const replies = pair.length ? [reply(before, pair[0]), reply(after, pair[1])] : expected(task);
    const about = make("p", "about", link, texts[task.group] && ` · ${texts[task.group]}`);
    return make("div", "case", about, longText(texts[task.input], "text"), make("div", "replies", ...replies));
  };
  const listed = cases[place.dataset.cases] ?? [];
  paged(place, listed, draw, OPENING.cases, 50, "task");
  if (!listed.length) place.append(make("p", "about", "Left out of this page."));
}

function fill(details) {
  const own = (selector) => [...details.querySelectorAll(selector)].filter((place) => place.closest("details") === details);
  own("[data-diff]:empty").forEach(drawDiff);
  own("[data-cases]:empty").forEach(drawCases);
  const task = taskByKey.get(details.dataset.key);
  if (task && details.children.length === 1) details.append(taskInFull(task));
}

// Versions in a row that gave the same reply share a box.
function taskInFull(task) {
  const groups = [];
  for (const [version, result] of task.runs) {
    if (groups.at(-1)?.result !== result) groups.push({ result, names: [] });
    groups.at(-1).names.push(versions[version]);
  }
  const draw = ({ result, names: [first, ...others] }) => {
    const drawn = reply(first, result);
    if (others.length) drawn.append(longText(`The same: ${others.join("; ")}`, "about"));
    return drawn;
  };
  const replies = groups.length ? groups.map(draw) : [make("p", "about", "No step has run this task.")];
  const about = make("p", "about", [texts[task.group], texts[task.role]].filter(Boolean).join(" · "));
  return make("div", "inside history", about, longText(texts[task.input], "text"), ...expected(task), ...replies);
}

function taskRow(task) {
  const tags = task.tags.filter((tag) => tag in TAGS).map((tag) => make("span", `tag ${TAGS[tag][1]}`, TAGS[tag][0]));
  const opening = make("span", "what", texts[task.input].slice(0, 200));
  const row = make("details", "", make("summary", "", make("strong", "", texts[task.id]), opening, ...tags));
  row.dataset.key = task.key;
  row.id = `task-${task.key}`;
  return row;
}

const folded = (text) => text.normalize("NFKC").toLowerCase();
const repliesTo = (task) => new Set(task.runs.map(([, result]) => results[result][1]));
const wordsOf = (task) =>
  (task.words ??= folded([task.id, task.group, task.input, task.expected, ...repliesTo(task)].map((t) => texts[t]).join("\n")));

// The task with this very id, then those with the phrase, then those with all its words.
function search(query, tag) {
  const phrase = folded(query).trim();
  const words = phrase.split(/\s+/);
  const rank = (task) => {
    if (!phrase) return task.tags.includes("worse") ? 1 : task.tags.includes("fails") ? 2 : 3;
    if (task.key === phrase || folded(texts[task.id]) === phrase) return 1;
    return wordsOf(task).includes(phrase) ? 2 : words.every((word) => wordsOf(task).includes(word)) ? 3 : 0;
  };
  const ranked = [[], [], [], []];
  for (const task of tasks) if (!tag || task.tags.includes(tag)) ranked[rank(task)].push(task);
  return ranked.slice(1).flat();
}

// The list reaches at least as far as the `wanted` task.
function listTasks(wanted) {
  const found = search(byId("search").value, byId("task-filter").value);
  const list = byId("task-list");
  list.replaceChildren();
  paged(list, found, taskRow, Math.max(OPENING.tasks, found.indexOf(wanted) + 1), 100, "task");
  byId("found").textContent = found.length ? counted(found.length, "task") : "No task matches.";
  if (found.length === 1) reveal(list.firstChild);
}

function filterSteps(name) {
  const chosen = [...byId("step-filter")?.elements ?? []].find((input) => input.value === name);
  if (!chosen) return;
  chosen.checked = true;
  for (const step of byId("step-list").children) {
    step.hidden = Boolean(name) && !step.dataset.filters.split(" ").includes(name);
  }
}

function reveal(details) {
  if (details.hidden) filterSteps("");
  for (let around = details; around; around = around.parentElement.closest("details")) around.open = true;
  fill(details);
}

// An address names a place and what the lists show: #task-KEY?find=refund&tasks=fails
function address(id, shown) {
  const steps = document.querySelector("#step-filter :checked")?.value;
  shown ??= { find: byId("search").value, tasks: byId("task-filter").value, steps };
  const query = new URLSearchParams(Object.entries(shown).filter(([, value]) => value)).toString();
  return `${location.href.split("#")[0]}#${id}${query && "?"}${query}`;
}

// The place that is left keeps its scroll position, for Back.
function visit(url) {
  if (url === location.href) return;
  history.replaceState({ top: scrollY }, "");
  history.pushState(null, "", url);
  history.scrollRestoration = "manual"; // after a reload, other steps are closed again
}

function show(top) {
  const [id, query] = location.hash.slice(1).split("?");
  const shown = new URLSearchParams(query);
  const [find, tag] = [shown.get("find") ?? "", shown.get("tasks") ?? ""];
  const task = taskByKey.get(id.replace(/^task-/, ""));
  filterSteps(shown.get("steps") ?? "");
  if (find !== byId("search").value || tag !== byId("task-filter").value || (task && !byId(id))) {
    byId("search").value = find;
    byId("task-filter").value = tag;
    listTasks(task);
  }
  const target = byId(id) ?? (id.startsWith("task-") ? byId("tasks") : null);
  if (target?.matches("details")) reveal(target);
  target?.querySelector(":scope > summary")?.focus({ preventScroll: true });
  if (top === undefined) target?.scrollIntoView();
  else scrollTo(0, top);
}

function follow(link) {
  const id = link.getAttribute("href").slice(1);
  const task = taskByKey.get(id.replace(/^task-/, ""));
  const { filter } = link.dataset;
  visit(address(id, task ? { find: texts[task.id] } : filter && { [id]: filter }));
  show();
}

async function copy(button) {
  const [, text] = files[button.dataset.copy];
  let copied = true;
  try {
    await navigator.clipboard.writeText(text);
  } catch {
    // Over plain HTTP, or in a frame, only the older way is allowed.
    const supply = (event) => {
      event.clipboardData.setData("text/plain", text);
      event.preventDefault();
    };
    document.addEventListener("copy", supply);
    copied = document.execCommand("copy");
    document.removeEventListener("copy", supply);
  }
  byId("copied").textContent = copied ? "Copied." : "The browser refused to copy. Use Download.";
  if (copied) button.textContent = "Copied";
  setTimeout(() => (button.textContent = "Copy"), 2000);
}

function download(button) {
  const [name, content] = files[button.dataset.download] ?? ["skill.zip", Uint8Array.from(atob(archive), (c) => c.charCodeAt(0))];
  const href = URL.createObjectURL(new Blob([content], { type: "application/octet-stream" }));
  Object.assign(make("a"), { href, download: name }).click();
}

document.addEventListener("click", (event) => {
  const opening = event.target.closest("details[id]:not([open]) > summary");
  if (opening) visit(address(opening.parentElement.id));
  const target = event.target.closest("a[href^='#'], [data-copy], [data-download]");
  if (!target || event.ctrlKey || event.metaKey) return;
  event.preventDefault();
  (target.matches("a") ? follow : target.matches("[data-copy]") ? copy : download)(target);
});
document.addEventListener("toggle", (event) => event.target.open && fill(event.target), true);
window.addEventListener("popstate", (event) => show(event.state?.top));
byId("step-filter")?.addEventListener("change", (event) => {
  filterSteps(event.target.value);
  history.replaceState(null, "", address("steps"));
});
let typing; // browsers limit how often an address may change
for (const [id, kind] of [["search", "input"], ["task-filter", "change"]]) {
  byId(id).addEventListener(kind, () => {
    listTasks();
    const from = location.href;
    clearTimeout(typing);
    typing = setTimeout(() => from === location.href && history.replaceState(null, "", address("tasks")), 200);
  });
}
document.querySelectorAll("details[open]").forEach(fill);
listTasks();
show();
