// The tables beside the timeline. Users' text is only ever inserted as text nodes.

const MIN_MATRIX_SECONDS = 0.05; // less would be printed as 0.0
const LISTED_ERROR_COUNT = 10;

function appendElement(parent, tag, text = "") {
  const element = parent.appendChild(document.createElement(tag));
  element.textContent = text;
  return element;
}

function addColorKey(element, color) {
  element.className = "key";
  element.style.setProperty("--color", color);
}

/** List the selected system's errors of the selected type, largest first. */
function listErrors() {
  const type = getElement("error-type").value;
  return state.system.errors.filter((error) => !type || error.type === type);
}

function findSegment(time) {
  const { segments } = state.system;
  return segments.findLast(({ start }) => start <= time) ?? segments[0];
}

function describeError({ type, start, end, seconds }) {
  const isActive = ({ spans }) => spans.some((span) => span[0] < end && span[1] > start);
  const formatSpeaker = ({ label, reference }) =>
    `${label} (${reference === null ? "unmapped" : `→ ${data.reference[reference].label}`})`;
  const expected = data.reference.filter(isActive).map(({ label }) => label);
  const actual = findSegment((start + end) / 2).speakers.filter(isActive).map(formatSpeaker);
  return (
    `${seconds.toFixed(1)} s of ${type} at ${formatTime(start)}. ` +
    `Reference: ${expected.join(", ") || "no speech"}. ` +
    `${state.system.label}: ${actual.join(", ") || "no speech"}.`
  );
}

function renderSystems() {
  const body = getElement("systems").tBodies[0];
  body.replaceChildren();
  for (const system of data.systems) {
    const row = appendElement(body, "tr");
    row.ariaCurrent = system === state.system;
    row.onclick = () => selectSystem(system);
    const isIncomplete = system.segments.some(({ status }) => status);
    appendElement(row, "th", system.label + (isIncomplete ? " (incomplete)" : ""));
    const parts = ERROR_TYPES.map((type) => system.errorSeconds[type]);
    for (const seconds of [parts.reduce((sum, part) => sum + part), ...parts]) {
      const percentage = (100 * seconds) / system.scoredSeconds;
      appendElement(row, "td", Number.isFinite(percentage) ? percentage.toFixed(2) : "–");
    }
  }
  const { label, causeSeconds, scoredSeconds } = state.system;
  const causes = causeSeconds
    .filter(([, seconds]) => seconds > 0 && scoredSeconds > 0)
    .map(([cause, seconds]) => `${cause} ${((100 * seconds) / scoredSeconds).toFixed(2)}`);
  getElement("causes").textContent = causes.length ? `Causes for ${label}: ${causes.join(", ")}.` : "";
}

function renderMatrix(segment) {
  const { speakers, matrix, start, end } = segment;
  const range = `, ${formatTime(start, 0)} to ${formatTime(end, 0)}`;
  const title = `Speakers of ${state.system.label}${state.system.segments.length > 1 ? range : ""}`;
  getElement("matrix-title").textContent = title;
  const table = getElement("matrix");
  table.replaceChildren();
  if (!matrix) return;
  const header = appendElement(table.createTHead(), "tr");
  for (const label of ["", ...speakers.map((speaker) => speaker.label), "no speech"]) {
    appendElement(appendElement(header, "th"), "span", label);
  }
  const body = table.createTBody();
  const maxSeconds = Math.max(...matrix.map((values) => Math.max(...values)));
  matrix.forEach((values, rowIndex) => {
    if (!values.some(Boolean)) return;
    const reference = data.reference[rowIndex];
    const row = appendElement(body, "tr");
    const heading = appendElement(row, "th", reference?.label ?? "no speech");
    addColorKey(heading, reference ? getSpeakerColor(reference) : "transparent");
    values.forEach((seconds, columnIndex) => {
      const cell = appendElement(row, "td");
      if (seconds < MIN_MATRIX_SECONDS) return;
      cell.textContent = seconds.toFixed(seconds < 10 ? 1 : 0);
      const speaker = speakers[columnIndex];
      const type = !reference ? "false alarm" : speaker ? "confusion" : "miss";
      const color = speaker?.reference === rowIndex ? "#009e73" : ERROR_COLORS[type];
      const opacity = 6 + 54 * Math.sqrt(seconds / maxSeconds);
      cell.style.background = `color-mix(in srgb, ${color} ${opacity}%, white)`;
    });
  });
}

function renderErrors() {
  const errors = listErrors();
  const list = getElement("errors");
  const offset = Math.max(state.errorIndex - LISTED_ERROR_COUNT + 2, 0);
  list.replaceChildren();
  list.start = offset + 1;
  errors.slice(offset, offset + LISTED_ERROR_COUNT).forEach(({ type, start, seconds }, index) => {
    const text = `${seconds.toFixed(1)} s of ${type} at ${formatTime(start)}`;
    const item = appendElement(list, "li", text);
    addColorKey(item, ERROR_COLORS[type]);
    item.ariaCurrent = offset + index === state.errorIndex;
    item.onclick = () => selectError(offset + index);
  });
  const error = errors[state.errorIndex];
  getElement("status").textContent = error
    ? `Error ${state.errorIndex + 1} of ${errors.length}: ${describeError(error)}`
    : `Errors of ${state.system.label}: ${errors.length}.`;
}
