"use strict";

const byId = (id) => document.getElementById(id);
const content = JSON.parse(byId("content").textContent);
const { columns, clips, reasons } = content;
let rows = content.rows;
const at = Object.fromEntries(columns.map((column, index) => [column.key, index]));
const nameOf = (row) => row[at.recording];
const isNumeric = (column) => column.kind !== "word" && column.kind !== "text";

const PAGE = 50;
const FRAME_SECONDS = 0.08;
const FRAME_PIXELS = 16;
const LANE_PIXELS = 18;
const COLOURS = ["#1b66b1", "#7550a0"];
// The worst first, each with its badge's class.
const VERDICTS = { left_out: "danger", trimmed: "caution", repaired: "repaired", kept: "good" };

// Strings become text nodes, so nothing from a corpus is ever parsed as HTML.
function make(tag, properties = {}, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

const spelled = (sign) => `\\u${sign.codePointAt(0).toString(16).padStart(4, "0")}`;
const visible = (text) => text.replace(/(?![\u200c\u200d])[\p{Cc}\p{Cf}\p{Cs}]/gu, spelled);
const folded = (text) => text.normalize("NFD").replace(/\p{M}/gu, "").toLowerCase();
const count = (number) => number.toLocaleString("en");
const badge = (text, tone) => make("span", { className: `badge ${tone}` }, text);

function duration(seconds) {
  if (seconds < 100) return `${seconds.toFixed(1)} s`;
  return seconds < 3600 ? `${(seconds / 60).toFixed(1)} min` : `${(seconds / 3600).toFixed(2)} h`;
}

function clock(seconds, decimals = 0) {
  const shown = Math.floor(seconds * 10 ** decimals + 1e-6) / 10 ** decimals;
  return `${Math.floor(shown / 60)}:${shown % 60 < 10 ? "0" : ""}${(shown % 60).toFixed(decimals)}`;
}

const FORMATS = {
  seconds: duration,
  count,
  rate: (share) => `${(100 * share).toFixed(1)}%`,
  decimal: (number) => number.toFixed(2),
  word: (text) => make("bdi", {}, visible(text)),
  text: visible,
};

// Ticks

// The last list's recordings start ticked, or saving a new list would bring them back.
const listed = rows.filter((row) => row[at.reason].includes(reasons.asked)).map(nameOf);
const storeKey = `duplex-vocab ticks ${location.pathname}`;
const ticked = new Set([...listed, ...remembered()]);

function remembered() {
  const names = new Set(rows.map(nameOf));
  try {
    return JSON.parse(localStorage[storeKey] ?? "[]").filter((name) => names.has(name));
  } catch {
    return []; // The browser keeps no storage for files.
  }
}

function tick(names, on) {
  for (const name of names) on ? ticked.add(name) : ticked.delete(name);
  try {
    localStorage[storeKey] = JSON.stringify([...ticked]);
  } catch {
    // They then last until the page is closed.
  }
  countTicks();
  markRows();
}

const total = (some, key) => duration(some.reduce((sum, row) => sum + row[at[key]], 0));
const tickedOf = (some) => (ticked.size ? some.filter((row) => ticked.has(nameOf(row))) : []);

function countTicks() {
  byId("ticks").hidden = !ticked.size;
  byId("tick-count").value = `${count(ticked.size)} ticked, with ${total(tickedOf(rows), "seconds_kept")} of what is kept`;
  const shownTicked = tickedOf(shown).length;
  byId("tick-all").checked = shownTicked > 0 && shownTicked === shown.length;
  byId("tick-all").indeterminate = shownTicked > 0 && shownTicked < shown.length;
}

function markRows() {
  byId("tick-playing").checked = ticked.has(clip?.recording);
  for (const line of byId("table").tBodies[0].rows) {
    const name = nameOf(shown[first + line.sectionRowIndex]);
    line.querySelector("input").checked = line.classList.toggle("ticked", ticked.has(name));
    line.classList.toggle("current", name === clip?.recording);
  }
}

function saveList() {
  const list = new Blob([...ticked].sort().map((name) => `${name}\n`), { type: "text/plain;charset=utf-8" });
  make("a", { href: URL.createObjectURL(list), download: "leave-out.txt" }).click();
}

// The table

const clipsOf = new Map();
for (const each of clips) clipsOf.set(each.recording, [...(clipsOf.get(each.recording) ?? []), each]);
const gravity = Object.fromEntries(Object.keys(VERDICTS).map((verdict, index) => [verdict, index]));
const secondsLost = (row) => row[at.seconds] - row[at.seconds_kept];
const worstFirst = (a, b) => gravity[a[at.verdict]] - gravity[b[at.verdict]] || secondsLost(b) - secondsLost(a);
const searchTexts = new Map();
let shown = [];
let shownAudio = "";
let first = 0;
let verdictShown = "";
let lastTicked = 0;

function searchText(row) {
  if (!searchTexts.has(row)) {
    const texts = row.filter((cell) => typeof cell === "string");
    searchTexts.set(row, folded(texts.join(" ")));
  }
  return searchTexts.get(row);
}

function filter() {
  const terms = folded(byId("search").value).split(/\s+/).filter(Boolean);
  const [reason, figure] = [byId("reason").value, byId("figure").value];
  const [unit, scale] = { rate: ["%", 0.01], seconds: ["s", 1] }[columns[at[figure]]?.kind] ?? ["", 1];
  const limit = byId("limit").valueAsNumber * scale;
  const sign = byId("side").value === "over" ? 1 : -1;
  byId("side").hidden = byId("limit").hidden = !figure;
  byId("unit").textContent = unit;
  for (const chip of byId("verdicts").children) chip.ariaPressed = chip.value === verdictShown;
  const tests = [
    verdictShown && ((row) => row[at.verdict] === verdictShown),
    reason && ((row) => row[at.reason].toLowerCase().includes(reason.toLowerCase())),
    figure && !isNaN(limit) && ((row) => row[at[figure]] !== null && sign * (row[at[figure]] - limit) > 1e-9),
    byId("only-clips").checked && ((row) => clipsOf.has(nameOf(row))),
    byId("only-ticked").checked && ((row) => ticked.has(nameOf(row))),
    terms.length && ((row) => terms.every((term) => searchText(row).includes(term))),
  ].filter(Boolean);
  shown = rows.filter((row) => tests.every((test) => test(row)));
  shownAudio = `${total(shown, "seconds_kept")} kept of ${total(shown, "seconds")}`;
  countTicks();
  showPage(0);
}

// Puts call2 before call10, several times as fast as Intl.Collator.
const textKey = (text) => (text ? folded(text).replace(/\d+/g, (digits) => digits.padStart(20, "0")) : null);

// What has no key goes last either way.
function sorted(items, keyOf, descending) {
  const [keyed, rest, sign] = [[], [], descending ? -1 : 1];
  for (const item of items) {
    const key = keyOf(item);
    key === null ? rest.push(item) : keyed.push({ key, item });
  }
  keyed.sort((a, b) => (a.key < b.key ? -sign : a.key > b.key ? sign : 0));
  return keyed.map((each) => each.item).concat(rest);
}

function sort(column, heading) {
  const [index, numeric] = [at[column.key], isNumeric(column)];
  const descending = heading.ariaSort ? heading.ariaSort === "ascending" : numeric;
  for (const other of heading.parentNode.cells) other.ariaSort = null;
  heading.ariaSort = descending ? "descending" : "ascending";
  if (column.key === "verdict") rows.sort(descending ? (a, b) => worstFirst(b, a) : worstFirst);
  else rows = sorted(rows, (row) => (numeric ? row[index] : textKey(row[index])), descending);
  filter();
}

function cell(column, value) {
  const className = isNumeric(column) ? "n" : column.key;
  if (column.key === "verdict") return make("td", {}, badge(value.replace("_", " "), VERDICTS[value]));
  return make("td", { className }, value === null ? "–" : FORMATS[column.kind](value));
}

function line(row, place) {
  const name = nameOf(row);
  const box = make("input", { type: "checkbox", ariaLabel: `Leave out ${visible(name)}` });
  box.onclick = (event) => {
    const from = event.shiftKey ? lastTicked : place;
    lastTicked = place;
    tick(shown.slice(Math.min(from, place), Math.max(from, place) + 1).map(nameOf), box.checked);
  };
  const own = clipsOf.get(name) ?? [];
  const button = make("button", { title: "Listen" }, own.length > 1 ? `▶\uFE0E ${own.length}` : "▶\uFE0E");
  button.onclick = () => openClip(own[(own.indexOf(clip) + 1) % own.length]);
  const cells = columns.map((column, index) => cell(column, row[index]));
  return make("tr", {}, make("td", {}, box), make("td", {}, own.length ? button : ""), ...cells);
}

function showPage(start) {
  first = lastTicked = start;
  const end = Math.min(first + PAGE, shown.length);
  byId("table").tBodies[0].replaceChildren(...shown.slice(first, end).map((row, index) => line(row, first + index)));
  byId("range").value = shown.length
    ? `${count(first + 1)}–${count(end)} of ${count(shown.length)}: ${shownAudio}`
    : "No recording matches.";
  byId("back").disabled = !first;
  byId("forward").disabled = end === shown.length;
  byId("back").hidden = byId("forward").hidden = shown.length <= PAGE;
  markRows();
}

function turnPage(step) {
  showPage(first + step * PAGE);
  byId("recordings").scrollIntoView();
}

function setUpTable() {
  for (const column of columns) {
    const numeric = isNumeric(column);
    const heading = make("th", { className: numeric ? "n" : "" }, make("button", {}, column.title));
    heading.onclick = () => sort(column, heading);
    heading.ariaSort = column.key === "verdict" ? "ascending" : null;
    byId("table").tHead.rows[0].append(heading);
    if (numeric) byId("figure").append(new Option(column.title, column.key));
  }
  for (const value of ["", ...Object.keys(VERDICTS)]) {
    const number = rows.filter((row) => !value || row[at.verdict] === value).length;
    const chip = make("button", { value }, `${value.replace("_", " ") || "all"} (${count(number)})`);
    chip.onclick = () => {
      verdictShown = value;
      filter();
    };
    if (number) byId("verdicts").append(chip);
  }
  const given = [...new Set(rows.map((row) => row[at.reason]))].join("\n").toLowerCase();
  const found = Object.values(reasons).filter((phrase) => given.includes(phrase.toLowerCase()));
  byId("reason").append(...found.map((phrase) => new Option(phrase)));
  for (const line of document.querySelectorAll("#top tbody tr")) {
    const phrase = line.cells[0].textContent;
    if (!found.includes(phrase)) continue;
    Object.assign(line, { tabIndex: 0, title: "Show these recordings" });
    line.onkeydown = (event) => event.key === "Enter" && line.click();
    line.onclick = () => {
      [byId("reason").value, verdictShown] = [phrase, ""];
      filter();
      byId("recordings").scrollIntoView({ behavior: "smooth" });
    };
  }
  document.querySelector(".filters").oninput = filter;
  byId("back").onclick = () => turnPage(-1);
  byId("forward").onclick = () => turnPage(1);
  byId("tick-all").onclick = (event) => tick(shown.map(nameOf), event.target.checked);
  byId("clear").onclick = () => tick([...ticked], false);
  byId("save").onclick = saveList;
  rows.sort(worstFirst);
  filter();
}

// The player

const pixels = (seconds) => (seconds / FRAME_SECONDS) * FRAME_PIXELS;
const kindOf = (each) => (each.reason ? "faulty" : "sound");
const hearers = [byId("hear-moshi"), byId("hear-user")];
const waves = [byId("moshi-wave"), byId("user-wave")];
let context, gains;
let clip = null;
let buffers = [];
let sources = [];
// Elements that light up, each with its start and end.
let timed = [];
// The clip's time when it last started or stopped, and the audio clock's.
let position = 0;
let startedAt = 0;

function now() {
  if (!sources.length) return position;
  const heard = context.currentTime - (context.outputLatency || 0);
  return Math.min(position + Math.max(heard - startedAt, 0), clip.seconds);
}

function pause() {
  position = now();
  for (const source of sources.splice(0)) source.stop();
  byId("play").textContent = "Play";
}

function play() {
  if (!buffers.length) return;
  if (position >= clip.seconds) position = 0;
  context.resume();
  startedAt = context.currentTime + 0.02;
  const own = (sources = buffers.map((buffer, channel) => {
    const source = new AudioBufferSourceNode(context, { buffer });
    source.connect(gains[channel]);
    source.start(startedAt, position);
    return source;
  }));
  byId("play").textContent = "Pause";
  const follow = () => {
    if (!own.length) return;
    if (now() >= clip.seconds) pause();
    showTime(true);
    requestAnimationFrame(follow);
  };
  follow();
}

const toggle = () => (sources.length ? pause() : play());

function seek(seconds, follow = true) {
  const wasPlaying = sources.length > 0;
  pause();
  position = Math.min(Math.max(seconds, 0), clip.seconds);
  showTime(follow);
  if (wasPlaying && position < clip.seconds) play();
}

function showTime(follow) {
  const [time, view] = [now(), byId("window")];
  byId("clock").value = clock(clip.start + time, 1);
  byId("seek").value = time;
  byId("cursor").style.left = `${pixels(time)}px`;
  for (const [element, start, end] of timed) element.classList.toggle("now", start <= time && time < end);
  // A page at a time: words that slide cannot be read.
  const inView = (pixels(time) - view.scrollLeft) / view.clientWidth;
  if (follow && (inView < 0 || inView > 0.9)) view.scrollLeft = pixels(time) - 0.1 * view.clientWidth;
}

// Both channels have one scale, so that echo looks as faint as it is. The square root keeps it in sight.
function drawWave(canvas, channels, peak) {
  const width = (canvas.width = Math.round(canvas.clientWidth * devicePixelRatio));
  const height = (canvas.height = Math.round(canvas.clientHeight * devicePixelRatio));
  const pen = canvas.getContext("2d");
  pen.globalAlpha = 0.85;
  for (const channel of channels.filter((each) => buffers[each])) {
    const samples = buffers[channel].getChannelData(0);
    const step = (clip.seconds * buffers[channel].sampleRate) / width;
    pen.fillStyle = COLOURS[channel];
    for (let x = 0; x < width; x++) {
      const size = Math.max(Math.sqrt(loudest(samples.subarray(x * step, (x + 1) * step)) / peak) * height, 1);
      pen.fillRect(x, (height - size) / 2, 1, size);
    }
  }
}

function loudest(samples) {
  let most = 0;
  for (const sample of samples) most = Math.max(most, Math.abs(sample));
  return most;
}

// Each label goes in the first lane that has room for it, or else in the one that is free soonest.
function layOut(track, labels, lanes, edge = "top") {
  const spans = labels.map(([text]) => make("span", { dir: "auto" }, visible(text)));
  track.replaceChildren(...spans);
  const widths = spans.map((span) => span.offsetWidth);
  const ends = Array(lanes).fill(0);
  labels.forEach(([, start, end], index) => {
    const left = Math.max(pixels(start), 0);
    const width = Math.max(pixels(end) - left, widths[index]);
    const free = ends.findIndex((each) => each <= left + 1);
    const lane = free < 0 ? ends.indexOf(Math.min(...ends)) : free;
    ends[lane] = left + width;
    Object.assign(spans[index].style, { left: `${left}px`, width: `${width}px`, [edge]: `${lane * LANE_PIXELS}px` });
    if (end > start) timed.push([spans[index], start, end]);
  });
}

function drawText() {
  timed = [];
  const seconds = [];
  for (let second = Math.ceil(clip.start); second < clip.start + clip.seconds; second++) {
    seconds.push([clock(second), second - clip.start, second - clip.start]);
  }
  layOut(byId("ruler"), seconds, 1);
  const words = clip.words.map(([text, start, end, isMoshis]) => [text, start, Math.max(end, start + FRAME_SECONDS), isMoshis]);
  words.sort((a, b) => a[1] - b[1]);
  layOut(byId("moshi-words"), words.filter((word) => word[3]), 2);
  layOut(byId("user-words"), words.filter((word) => !word[3]), 2, "bottom");
  const frames = clip.frames.map((token, index) => [token, index * FRAME_SECONDS, (index + 1) * FRAME_SECONDS]);
  const cells = frames.map(([token]) => make("i", { className: token ? "token" : "", title: visible(token) || "padding" }));
  byId("frames").replaceChildren(...cells);
  timed.push(...frames.map(([, start, end], index) => [cells[index], start, end]));
  layOut(byId("tokens"), frames.filter(([token]) => token), 4);
  const [from, to] = clip.stretch ?? [0, 0];
  Object.assign(byId("stretch").style, { left: `${pixels(from)}px`, width: `${pixels(to - from)}px` });
  byId("stretch").className = clip.kept ? "" : "gone";
}

function about(each) {
  const place = [make("bdi", {}, visible(each.recording)), ` at ${clock(each.start)}`];
  const title = visible(each.reason) || "no fault found";
  const fate = !each.kept ? badge("left out", "danger") : each.reason ? badge("repaired", "repaired") : badge("kept", "good");
  return [make("span", { className: "about", title }, ...place, make("small", {}, title)), fate];
}

function showClips(kind) {
  for (const chip of byId("listen").querySelectorAll("[data-kind]")) chip.ariaPressed = chip.dataset.kind === kind;
  for (const each of clips) {
    each.button.parentNode.hidden = kindOf(each) !== kind;
    each.button.ariaCurrent = each === clip ? "true" : null;
  }
}

async function openClip(chosen) {
  context ??= new AudioContext();
  // Moshi is to the left, as in the training files, and either can be heard with one earphone.
  gains ??= [-0.5, 0.5].map((pan) => {
    const gain = new GainNode(context);
    gain.connect(new StereoPannerNode(context, { pan })).connect(context.destination);
    return gain;
  });
  pause();
  [clip, buffers, position] = [chosen, [], 0];
  byId("player").hidden = false;
  byId("playing").replaceChildren(...about(clip));
  byId("timeline").style.width = `${pixels(clip.seconds)}px`;
  byId("seek").max = clip.seconds;
  byId("previous").disabled = clip === clips[0];
  byId("next").disabled = clip === clips.at(-1);
  clip.button.classList.add("heard");
  showClips(kindOf(clip));
  byId("clips").scrollTop = clip.button.offsetTop - byId("clips").clientHeight / 2;
  markRows();
  drawText();
  showTime(true);
  const bytes = (text) => Uint8Array.from(atob(text), (sign) => sign.charCodeAt(0)).buffer;
  const decoded = await Promise.all(chosen.channels.map((text) => context.decodeAudioData(bytes(text))));
  if (clip !== chosen || buffers.length) return;
  buffers = decoded;
  const peak = Math.max(0.05, ...buffers.map((buffer) => loudest(buffer.getChannelData(0))));
  waves.forEach((canvas, channel) => drawWave(canvas, [channel], peak));
  drawWave(byId("whole-wave"), [1, 0], peak);
  play();
}

function step(by) {
  const other = clips[clips.indexOf(clip) + by];
  if (other) openClip(other);
}

function closePlayer() {
  pause();
  clip = null;
  byId("player").hidden = true;
  markRows();
}

function setUpPlayer() {
  byId("listen").hidden = !clips.length;
  for (const each of clips) {
    each.button = make("button", { onclick: () => openClip(each) }, ...about(each));
    byId("clips").append(make("li", {}, each.button));
  }
  for (const chip of byId("listen").querySelectorAll("[data-kind]")) {
    const { kind } = chip.dataset;
    const number = clips.filter((each) => kindOf(each) === kind).length;
    chip.textContent = `${kind === "faulty" ? "The worst stretches" : "A random sample of the rest"} (${number})`;
    chip.hidden = !number;
    chip.onclick = () => showClips(kind);
  }
  if (clips.length) showClips(kindOf(clips[0]));
  hearers.forEach((box, channel) => {
    box.onchange = () => {
      gains[channel].gain.value = Number(box.checked);
      waves[channel].classList.toggle("silent", !box.checked);
    };
  });
  byId("play").onclick = toggle;
  byId("previous").onclick = () => step(-1);
  byId("next").onclick = () => step(1);
  byId("close").onclick = closePlayer;
  byId("seek").oninput = (event) => seek(event.target.valueAsNumber);
  byId("timeline").onclick = (event) => seek((event.clientX - byId("timeline").getBoundingClientRect().left) / pixels(1), false);
  byId("tick-playing").onchange = (event) => tick([clip.recording], event.target.checked);
  const keys = {
    " ": toggle,
    j: () => step(1),
    k: () => step(-1),
    x: () => byId("tick-playing").click(),
    ArrowLeft: () => seek(now() - 1),
    ArrowRight: () => seek(now() + 1),
    Escape: closePlayer,
  };
  document.onkeydown = (event) => {
    const typing = event.target.matches("#search, #limit, select");
    if (!clip || typing || event.ctrlKey || event.metaKey || event.altKey || !keys[event.key]) return;
    event.preventDefault();
    keys[event.key]();
  };
}

setUpTable();
setUpPlayer();
