// Shows what the watching socket sends, and steers if the link holds the token. Users' text is only ever text.

const $ = (id) => document.getElementById(id);
const socketAt = (path, protocols) =>
  new WebSocket(new URL(path, location.href).href.replace(/^http/, "ws"), protocols);
const seconds = (ms) => (ms == null ? "" : (ms / 1000).toFixed(3));
const clock = (ms) => `${Math.floor(ms / 60000)}:${seconds(ms % 60000).padStart(6, "0")}`;
const colour = (paint) => `rgb(${paint.map((share) => Math.round(255 * share))})`;

// The least, the greatest and the first value of each speed mode, and how a value reads.
const MODES = {
  model_speed: [0, 1, 0, () => ""],
  multiplier: [0.25, 2, 1, (value) => `× ${value.toFixed(2)}`],
  offset: [-1.5, 1.5, 0, (value) => `${value < 0 ? "" : "+"}${value.toFixed(2)} m/s`],
  abs: [0.1, 4, 1.5, (value) => `${value.toFixed(2)} m/s`],
  percent_max: [0.05, 1, 0.4, (value) => `${Math.round(100 * value)}%`],
};

let state = null;
let following = 0;
let radio = null;
let token = null;
const drawn = {};

function element(tag, className, ...children) {
  const made = document.createElement(tag);
  made.className = className;
  made.append(...children);
  return made;
}

// Rebuilding a part that has not changed would lose clicks and scroll positions.
function whenChanged(name, value, draw) {
  const key = JSON.stringify(value);
  if (drawn[name] !== key) draw();
  drawn[name] = key;
}

function showStatus(words) {
  $("status").textContent = words;
  $("status").classList.toggle("live", words === "Live");
  $("wheel").disabled = words !== "Live";
}

function show() {
  const car = state.cars[state.car];
  document.body.classList.toggle("started", Boolean(car));
  showStatus(state.race ? "Live" : "Standing by");
  whenChanged("boards", state.boards, showBoards);
  showNext();
  if (!car) return;
  $("track").textContent = state.track.name;
  whenChanged("race", state.race, () => say("A steered race is ranked apart from the others.", false));
  showCar(car);
  showMap();
  showTimes(car);
  whenChanged("cars", [state.cars.map((one) => [one.alias, one.paint]), state.car], showCars);
  whenChanged("speed", [state.race, state.car, car.speed_mode, car.speed_value], () =>
    showSpeedControl(car.speed_mode in MODES ? car.speed_mode : "model_speed", car.speed_value),
  );
}

function showCar(car) {
  $("alias").textContent = car.alias;
  $("paint").style.background = colour(car.paint);
  $("clock").textContent = clock(car.race_ms);
  $("lap").textContent = `${car.lap} / ${state.laps}`;
  $("resets").textContent = car.resets;
  $("speed").textContent = car.speed.toFixed(1);
  $("onboard").hidden = !state.camera;
  if (state.camera) $("camera").src = state.camera;
  $("notice").hidden = !car.notice;
  $("notice").textContent = car.penalty ? `${car.notice} ${car.penalty.toFixed(1)}` : car.notice;
  $("notice").classList.toggle("Finish", car.notice === "Finish");
  $("countdown").hidden = !state.countdown;
  $("countdown").textContent = state.countdown;
  whenChanged("pause", car.paused, () => ($("pause").textContent = car.paused ? "Resume" : "Pause"));
}

function showCars() {
  const buttons = state.cars.map((car, number) => {
    const paint = element("i", "paint");
    paint.style.background = colour(car.paint);
    const button = element("button", "name", paint, element("bdi", "", car.alias));
    button.ariaPressed = number === state.car;
    button.onclick = () => (following = number);
    return button;
  });
  $("cars").replaceChildren(...(buttons.length > 1 ? buttons : []));
}

function showMap() {
  whenChanged("map", state.track, () => {
    $("map").setAttribute("viewBox", state.track.box);
    $("road").setAttribute("d", state.track.road);
    $("start").setAttribute("d", state.track.start);
  });
  const dot = ([x, y], className, stroke = "") => {
    const path = document.createElementNS($("map").namespaceURI, "path");
    path.setAttribute("d", `M${x} ${y}h0`);
    path.setAttribute("class", className);
    path.style.stroke = stroke;
    return path;
  };
  const dots = state.bodies.map((place, number) => {
    const car = state.cars[number];
    if (!place) return [];
    return car ? [dot(place, "ring"), dot(place, "car", colour(car.paint))] : [dot(place, "")];
  });
  $("bodies").replaceChildren(...dots.reverse().flat());
}

function showTimes(car) {
  const sectors = [...Array(state.sectors).keys()];
  const heads = ["Lap", ...sectors.map((sector) => `S${sector + 1}`), "Time"];
  const rows = Array.from({ length: Math.min(state.laps, 5) }, (_, number) => {
    const lap = car.laps[number] ?? { lap: number + 1, sectors: [] };
    const cells = sectors.map((sector) => {
      const [ms, grade] = lap.sectors[sector] ?? [null, ""];
      return element("td", grade, seconds(ms) || "·");
    });
    const time = seconds(lap.time_ms ?? (lap.lap === car.lap ? car.lap_ms : null));
    return element("tr", "", element("td", "", lap.lap), ...cells, element("td", "", time || "·"));
  });
  $("times").replaceChildren(element("tr", "", ...heads.map((head) => element("th", "label", head))), ...rows);
}

function showBoards() {
  const row = ([rank, alias, score]) => {
    const place = element("b", rank === 1 ? "rank first" : "rank", rank ?? "–");
    return element("li", "", place, element("bdi", "name", alias), element("b", "", score));
  };
  const parts = state.boards.flatMap((board) => [
    element("small", "", board.caption),
    element("ol", "", ...board.standings.map(row)),
  ]);
  $("boards").replaceChildren(...(parts.length ? parts : [element("small", "", "Nobody has finished yet")]));
}

function showNext() {
  const waiting = `${state.waiting} ${state.waiting === 1 ? "entry" : "entries"} in the queue`;
  $("next").textContent = state.next.join(", ") || (state.waiting ? waiting : "Nobody is waiting");
}

function showSpeedControl(mode, value) {
  const [min, max, first, reading] = MODES[mode];
  $("mode").value = mode;
  Object.assign($("value"), { min, max, value: value ?? first, disabled: mode === "model_speed" });
  $("amount").textContent = reading(value ?? first);
}

async function showPicture(jpeg) {
  const picture = await createImageBitmap(new Blob([jpeg]));
  const canvas = $("chase");
  if (canvas.width !== picture.width) Object.assign(canvas, { width: picture.width, height: picture.height });
  canvas.getContext("2d").drawImage(picture, 0, 0);
  picture.close();
}

function watch() {
  const socket = socketAt("watch");
  const askForMore = () => socket.readyState === WebSocket.OPEN && socket.send(following);
  socket.binaryType = "arraybuffer";
  socket.onopen = askForMore;
  socket.onmessage = async ({ data }) => {
    const bytes = new Uint8Array(data);
    const end = bytes.indexOf(10);
    state = JSON.parse(new TextDecoder().decode(bytes.subarray(0, end)));
    show();
    if (end + 1 < bytes.length) await showPicture(bytes.subarray(end + 1));
    askForMore();
  };
  socket.onclose = () => {
    showStatus("Off air");
    setTimeout(watch, 2000);
  };
}

function say(words, refused) {
  $("answer").textContent = words;
  $("answer").classList.toggle("refused", refused);
}

// The socket's address names the race and the car that are on the screen now.
function steer(type, payload) {
  const path = `control/${state.race}/${state.car}`;
  if (!radio?.url.endsWith(path) || radio.readyState > WebSocket.OPEN) {
    radio?.close();
    radio = socketAt(path, ["simapp", token]);
    radio.onerror = () => say("Refused. Open the steering link of this start-up.", true);
    radio.onmessage = ({ data }) => {
      const { error } = JSON.parse(data);
      say(error ?? "This race is steered, and is ranked apart.", Boolean(error));
    };
  }
  const socket = radio;
  const send = () => socket.send(JSON.stringify({ type, payload, sentTime: String(Date.now()) }));
  if (socket.readyState === WebSocket.OPEN) send();
  else socket.addEventListener("open", send);
}

function setSpeed() {
  steer("speed", { speedMode: $("mode").value, speedValue: $("value").value });
}

// The token leaves the address bar, where a projector would show it to the room.
function takeToken() {
  const given = location.hash.match(/^#token=(\w+)/)?.[1];
  if (given) sessionStorage.token = given;
  history.replaceState(null, "", location.pathname);
  token = sessionStorage.token;
  $("controls").hidden = !token;
}

$("pause").onclick = () => steer("status", { statusMode: state.cars[state.car].paused ? "resume" : "pause" });
$("mode").onchange = () => {
  showSpeedControl($("mode").value);
  setSpeed();
};
$("value").oninput = () => showSpeedControl($("mode").value, $("value").valueAsNumber);
$("value").onchange = setSpeed;
addEventListener("hashchange", takeToken);
takeToken();
showSpeedControl("model_speed");
watch();
