// A diff: its totals, a list of its files, and their patches. The server has put them in order.

import { badge, card, el, empty, line, plural } from "./dom.js";

// So much is open at first. A file that is folded is drawn when it is opened.
const openLines = 3000;
const longFile = 400; // lines

const lineCount = (file) => (file.patch ?? "").split("\n").length - 1;
const needsAttention = (file) => file.runs || file.conflict;

// isUnread reports whether a file has text that the page does not show.
export const isUnread = (file) => !file.left_out && Boolean(file.cut || file.no_patch);

function title(file, isNews, name) {
  return [
    badge(file.status, { added: "good", deleted: "bad" }[file.status]),
    name,
    file.new?.kind === "link" && badge("link", "warn"),
    file.runs && badge("can run on the owner's side", "warn"),
    file.conflict && badge("conflict", "bad"),
    file.left_out && badge("never applied"),
    file.merged && badge("will be merged", "warn"),
    isNews && badge("changed since you looked", "bad"),
    el("span.counts",
      el("span.muted", file.facts?.join(", ")),
      file.insertions > 0 && el("ins", `+${file.insertions}`),
      file.deletions > 0 && el("del", `−${file.deletions}`)),
  ];
}

function patch(text) {
  const tones = { "+": "added", "-": "removed", "@": "hunk" };
  return el("pre", text.replace(/\n$/, "").split("\n").map((row) => el(`span.${tones[row[0]] ?? ""}`, row)));
}

function content(file, command) {
  return [
    file.conflict && el("p.failure", `Conflict: ${line(file.conflict)}`),
    file.no_patch && el("p.note", `Not shown: ${line(file.no_patch)}.`),
    file.cut && el("p.note", `The last ${plural(file.cut, "line")} of this diff ${file.cut > 1 ? "are" : "is"} too much for this page. Read all with `, el("code", command)),
    file.patch && patch(file.patch),
    file.patch && file.cut && el("p.note", `${plural(file.cut, "more line")} not shown.`),
  ];
}

function fileDiff(file, isNews, isOpen, command) {
  const node = el("details.card.file", el("summary", title(file, isNews, el("code", line(file.name)))));
  node.addEventListener("toggle", () => node.append(el("div", content(file, command))), { once: true });
  node.open = isOpen;
  return node;
}

function listed(file, isNews, diff) {
  const onclick = () => {
    diff.open = true;
    diff.scrollIntoView();
    diff.firstChild.focus({ preventScroll: true });
  };
  const name = el("code", line(file.name));
  const why = file.conflict ?? file.left_out;
  return el("li", title(file, isNews, diff ? el("button.plain", { onclick }, name) : name), why && el("span.reason", line(why)));
}

function commits({ count, newest }) {
  const row = (c) => el("li", el("code", c.id.slice(0, 10)), el("span", line(c.subject)), el("span.muted", line(c.author)));
  const more = count - (newest?.length ?? 0);
  return card(plural(count, "commit"), el("ul.rows", newest?.map(row), more > 0 && el("li.muted", `and ${more} more`)));
}

// changes draws a view. news has the names of the files that differ from the view that the viewer had before.
export function changes(view, news) {
  const [first, others, diffs] = [[], [], []];
  let room = openLines;
  for (const file of view.files) {
    const [isNews, lines] = [news.has(file.name), lineCount(file)];
    let diff;
    if (file.patch || isUnread(file)) {
      const isOpen = lines <= room && (lines <= longFile || Boolean(needsAttention(file)) || isNews);
      room -= isOpen ? lines + 10 : 0;
      diffs.push((diff = fileDiff(file, isNews, isOpen, view.command)));
    }
    (needsAttention(file) || isNews ? first : others).push(listed(file, isNews, diff));
  }
  return [
    first.length > 0 && card("Look first", el("ul.rows.first", first)),
    view.deletions.length > 0 && card("Git-ignored files that would be deleted from the project", el("ul.rows", view.deletions.map((name) => el("li", el("code", name))))),
    view.notes.length > 0 && el("section.card.notes", view.notes.map((note) => el("p", note))),
    view.commits.count > 0 && commits(view.commits),
    others.length > 0 && card(first.length ? "Other files" : "Files", el("ul.rows", others)),
    view.unlisted > 0 && empty(`${plural(view.unlisted, "more change")} not listed. Read all with `, el("code", view.command)),
    diffs,
  ];
}
