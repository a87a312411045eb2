"use strict";

const $ = (id) => document.getElementById(id);
const data = JSON.parse($("data").textContent);
const { incidents } = data;
const BEFORE = 0, AFTER = 1, REMOVED = 2;
const FADE_S = 0.004; // quick enough to seem instant, and slow enough not to click
const SKIP_S = 1;
const SURE = 0.995; // a confidence that would read 1.00
const BACKGROUND_SHARE = 0.5; // of the recording: a longer incident gets a lane of its own
const TICK_SPACING_PX = 60, POINTER_SPACING_PX = 12;
const TICK_STEPS_S = [0.5, 1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 21600];
const TICKS_HZ = [50, 100, 200, 500, 1000, 2000, 5000, 10000, 20000];

let current = incidents[0];
let version = AFTER;

// All three versions loop together, and a switch only changes which one is heard.
const player = {
  context: null, voices: [], playing: false, offsetS: 0, startedAtS: 0, turn: 0,

  get positionS() {
    if (!this.voices.length) return this.offsetS;
    return (this.offsetS + this.context.currentTime - this.startedAtS) % this.voices[0].source.buffer.duration;
  },

  async set(playing, offsetS = this.positionS) {
    const turn = ++this.turn;
    this.voices.splice(0).forEach(({ source }) => source.stop());
    Object.assign(this, { playing, offsetS });
    $("play").firstChild.textContent = playing ? "Pause" : "Play";
    if (playing && current.clip) {
      this.context ??= new AudioContext();
      const bytes = current.clip.sounds.map((text) => Uint8Array.from(atob(text), (letter) => letter.charCodeAt(0)));
      const buffers = await Promise.all(bytes.map(({ buffer }) => this.context.decodeAudioData(buffer)));
      if (turn !== this.turn) return;
      this.startedAtS = this.context.currentTime;
      this.voices = buffers.map((buffer, index) => {
        const source = new AudioBufferSourceNode(this.context, { buffer, loop: true });
        const fader = new GainNode(this.context, { gain: Number(index === version) });
        source.connect(fader).connect(this.context.destination);
        source.start(this.startedAtS, offsetS);
        return { source, fader };
      });
    }
    movePlayhead(turn);
  },

  hear(chosen) {
    this.voices.forEach(({ fader }, index) =>
      fader.gain.setTargetAtTime(Number(index === chosen), this.context.currentTime, FADE_S));
  },
};

const percent = (share) => `${100 * share}%`;
const lengthOf = ([start, end]) => end - start;
const counted = (number, noun) => `${number} ${noun}${number === 1 ? "" : "s"}`;

function clock(seconds) {
  const [hours, minutes, rest] = [Math.floor(seconds / 3600), Math.floor(seconds / 60) % 60, seconds % 60];
  return `${hours ? `${hours}:${String(minutes).padStart(2, "0")}` : minutes}:${rest < 10 ? "0" : ""}${rest}`;
}

function label(text, style) {
  const span = Object.assign(document.createElement("span"), { textContent: text });
  Object.assign(span.style, style);
  return span;
}

function placeOn(element, spanS, wholeS) {
  element.style.left = percent((spanS[0] - wholeS[0]) / lengthOf(wholeS));
  element.style.width = percent(lengthOf(spanS) / lengthOf(wholeS));
}

function drawTimes(scale, spanS) {
  const leastS = lengthOf(spanS) * TICK_SPACING_PX / scale.clientWidth;
  const stepS = TICK_STEPS_S.find((step) => step >= leastS) ?? TICK_STEPS_S.at(-1);
  scale.replaceChildren();
  for (let at = Math.ceil(spanS[0] / stepS) * stepS; at < spanS[1] - leastS / 2; at += stepS) {
    scale.append(label(clock(at), { left: percent((at - spanS[0]) / lengthOf(spanS)) }));
  }
}

function drawScales() {
  drawTimes($("whole-times"), [0, data.duration_s]);
  if (!current?.clip) return;
  const { span_s: spanS, band_hz: [bottomHz, topHz] } = current.clip;
  const height = (hz) => Math.log(hz / bottomHz) / Math.log(topHz / bottomHz);
  const shown = (hz) => hz >= bottomHz && hz <= topHz;
  const apart = (hz, index, all) => all.slice(0, index).every(
    (other) => Math.abs(height(hz) - height(other)) * $("picture").clientHeight > POINTER_SPACING_PX);
  $("pitches").replaceChildren(...TICKS_HZ.filter(shown).map(
    (hz) => label(hz < 1000 ? hz : `${hz / 1000}k`, { bottom: percent(height(hz)) })));
  $("pointers").replaceChildren(...current.frequencies_hz.filter(shown).filter(apart).map(
    (hz) => label(`◂ ${Math.round(hz)}`, { bottom: percent(height(hz)) })));
  placeOn($("span").firstChild, current.span_s, spanS);
  drawTimes($("clip-times"), spanS);
}

function movePlayhead(turn) {
  if (turn !== player.turn || !current.clip) return;
  $("playhead").style.left = percent(Math.min(player.positionS / lengthOf(current.clip.span_s), 1));
  if (player.playing) requestAnimationFrame(() => movePlayhead(turn));
}

function showVersion(chosen) {
  version = chosen;
  player.hear(chosen);
  [...$("versions").children].forEach((button, index) => button.setAttribute("aria-pressed", index === chosen));
  $("whole").src = data.overview[chosen === AFTER ? AFTER : BEFORE];
  if (current?.clip) $("spectrogram").src = current.clip.pictures[chosen];
}

function choose(incident) {
  if (!incident) return;
  for (const each of [current, incident]) {
    for (const element of [each.row, each.mark]) element.classList.toggle("current", each === incident);
  }
  current = incident;
  $("detail").classList.toggle("suspect", incident.is_suspect);
  $("title").textContent = `${incident.title} at ${incident.time}`;
  $("facts").textContent = [
    incident.timecode && `Timecode ${incident.timecode}`,
    `${lengthOf(incident.span_s).toFixed(1)} s`,
    incident.details,
    incident.confidence < SURE && `confidence ${incident.confidence.toFixed(2)}`,
    incident.is_suspect && "left in place: After is a preview",
  ].filter(Boolean).join(" · ");
  $("tick").checked = incident.box.checked;
  $("clip").hidden = $("play").disabled = !incident.clip;
  $("no-clip").hidden = Boolean(incident.clip);
  // Only the list scrolls: on a phone, the controls must stay under the thumb.
  const [row, list] = [incident.row, $("list")].map((element) => element.getBoundingClientRect());
  $("list").scrollTop += Math.min(row.top - list.top, 0) + Math.max(row.bottom - list.bottom, 0);
  drawScales();
  showVersion(version);
  player.set(player.playing, 0);
}

function tick(incident, ticked) {
  incident.box.checked = ticked;
  incident.mark.classList.toggle("ticked", ticked);
  $("tick").checked = current.box.checked;
}

function countTicks() {
  const ticked = incidents.filter(({ box }) => box.checked).length;
  $("save").firstChild.textContent = `Save the list (${ticked} of ${incidents.length} ticked)`;
}

function save() {
  const eventsOf = (ticked) => incidents.filter(({ box }) => box.checked === ticked).flatMap(
    ({ events, number }) => events.map((event) => ({ ...event, incident: number })));
  const list = { version: data.list_version, files: [{ path: data.path, events: eventsOf(true), suspects: eventsOf(false) }] };
  const href = URL.createObjectURL(new Blob([JSON.stringify(list, null, 2)], { type: "application/json" }));
  Object.assign(document.createElement("a"), { href, download: data.list_name }).click();
}

function addIncident(incident) {
  const row = $("row").content.firstElementChild.cloneNode(true);
  const [box, button] = row.children;
  const mark = Object.assign(document.createElement("div"), { title: `${incident.title} at ${incident.time}` });
  Object.assign(incident, { row, box, mark });
  [incident.title, incident.time, incident.details].forEach((text, index) => { button.children[index].textContent = text; });
  box.setAttribute("aria-label", `Remove ${incident.title}`);
  box.onchange = () => { tick(incident, box.checked); countTicks(); };
  button.onclick = mark.onclick = () => choose(incident);
  for (const element of [row, mark]) element.classList.toggle("suspect", incident.is_suspect);
  mark.classList.toggle("background", incident.kind === "ringing" || lengthOf(incident.span_s) > BACKGROUND_SHARE * data.duration_s);
  placeOn(mark, incident.span_s, [0, data.duration_s]);
  $("list").append(row);
  $("marks").append(mark);
  tick(incident, !incident.is_suspect);
}

const step = (by) => choose(incidents[incidents.indexOf(current) + by]);
const seek = (toS) => current.clip && player.set(player.playing, Math.min(Math.max(toS, 0), lengthOf(current.clip.span_s)));
const shareAcross = (event) => (event.clientX - event.currentTarget.getBoundingClientRect().left) / event.currentTarget.clientWidth;
const KEYS = {
  " ": () => player.set(!player.playing),
  1: () => showVersion(BEFORE),
  2: () => showVersion(AFTER),
  3: () => showVersion(REMOVED),
  arrowup: () => step(-1),
  arrowdown: () => step(1),
  arrowleft: () => seek(player.positionS - SKIP_S),
  arrowright: () => seek(player.positionS + SKIP_S),
  x: () => current.box.click(),
  s: save,
};

function listen() {
  $("play").onclick = KEYS[" "];
  $("previous").onclick = KEYS.arrowup;
  $("next").onclick = KEYS.arrowdown;
  $("tick").onchange = KEYS.x;
  $("save").onclick = save;
  $("copy").onclick = () => navigator.clipboard.writeText(data.command).then(() => { $("copy").textContent = "Copied"; });
  [...$("versions").children].forEach((button, index) => { button.onclick = () => showVersion(index); });
  $("picture").onclick = (event) => player.set(true, shareAcross(event) * lengthOf(current.clip.span_s));
  $("whole").onclick = (event) => {
    const atS = shareAcross(event) * data.duration_s;
    const distanceS = ({ span_s: [startS, endS] }) => Math.abs((startS + endS) / 2 - atS);
    choose(incidents.reduce((nearest, each) => (distanceS(each) < distanceS(nearest) ? each : nearest)));
  };
  document.onkeydown = (event) => {
    const action = KEYS[event.key.toLowerCase()];
    if (!action || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    action();
  };
}

const suspects = incidents.filter((incident) => incident.is_suspect).length;
const found = incidents.length - suspects;
document.title = `${data.name} · howlkill review`;
$("name").textContent = data.name;
$("summary").textContent = [
  clock(Math.round(data.duration_s)),
  found ? `${counted(found, "incident")} ${data.is_preview ? "found; After is a preview" : "repaired"}` : "No feedback found",
  suspects && `${counted(suspects, "suspect")} left in place`,
].filter(Boolean).join(" · ");
$("command").textContent = data.command;
window.onresize = drawScales;
if (current) {
  incidents.forEach(addIncident);
  countTicks();
  listen();
  choose(current);
} else {
  document.querySelectorAll("main, footer").forEach((element) => { element.hidden = true; });
  showVersion(BEFORE);
  drawScales();
}
