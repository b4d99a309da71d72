// The buttons. Each shows the server's account of what happened, and never a guess.

const BUSY = { pause: "Pausing…", resume: "Resuming…", "close-all": "Closing. This can take half a minute…" };
const ANSWER_WAIT = 90_000; // milliseconds; a close-all may have to start the advisor first
const answers = new Map(); // the last one for each advisor

// A success is shown until the advisor's state moves on from the one that followed it. `asked` dates that state.
function lastAnswer({ id, paused, running }, asked) {
  const answer = answers.get(id),
    state = `${paused} ${running}`;
  if (answer?.done && asked > answer.came && (answer.state ??= state) !== state) answers.delete(id);
  return answers.get(id);
}

// A button that has no use stays in the keyboard's order, so that the focus is not lost when it is pressed.
// On a poor line, a command may get through though the news does not, so every one can then be tried.
function drawActions(advisor, { lost, asked }) {
  const answer = lastAnswer(advisor, asked),
    { paused, beat } = advisor;
  const useful = { pause: !paused, resume: (paused || beat.halt) && !beat.closing, "close-all": true };
  for (const [action, wanted] of Object.entries(useful)) {
    const waits = answer?.busy && (action !== "close-all" || answer.busy === action);
    one(`#${action}`).ariaDisabled = !(wanted || lost) || lost === "token" || Boolean(waits);
  }
  fill("#answer", [answer?.text, answer?.came], () => {
    if (!answer) return [];
    const { busy, done, text, details, came } = answer;
    return element(
      "div",
      { className: busy ? "idle" : done ? "good" : "bad" },
      element("time", {}, new Date(came).toLocaleTimeString("en-GB")),
      element("b", {}, ...worded(text)),
      details.length ? list(details) : "",
    );
  });
}

const list = (texts) => element("ul", {}, ...texts.map((text) => element("li", {}, ...worded(text))));

async function act(advisor, action, redraw) {
  const waiting = { busy: action, text: BUSY[action], details: [], came: Date.now() };
  answers.set(advisor.id, waiting);
  redraw();
  let answer = { done: false, text: "No answer came, so it is not known whether that was done.", details: [] };
  try {
    const options = { method: "POST", signal: AbortSignal.timeout(ANSWER_WAIT) };
    const response = await fetch(`api/advisors/${advisor.id}/${action}`, options);
    const refused = [401, 403].includes(response.status);
    answer = refused ? { ...answer, text: "The server refused that, so nothing was done." } : await response.json();
  } catch {
    answer.details.push("See its state here once contact is back, or use `ea status`.");
  }
  if (answers.get(advisor.id) === waiting) answers.set(advisor.id, { ...answer, came: Date.now() });
  redraw();
}

// The advisor is the one that was shown when the question was put.
function confirmClosing(advisor, redraw) {
  const dialog = one("#confirm"),
    { running, name, mode, beat } = advisor,
    held = beat.positions ?? [];
  one("#confirm-what").replaceChildren(
    paragraph("", `This closes every position of the ${mode} advisor on ${name} at the market, and pauses it.`),
    held.length ? list(held) : paragraph("faint", beat.positions ? "None was open when last seen." : ""),
    running ? "" : paragraph("faint", "It is not running, so it is started for this, and stops again."),
  );
  one("#cancel").onclick = () => dialog.close();
  one("#confirmed").onclick = () => (dialog.close(), act(advisor, "close-all", redraw));
  dialog.showModal();
}

function listenToActions(chosen, redraw) {
  for (const button of all("#health .actions button")) {
    button.onclick = () => {
      if (button.ariaDisabled === "true") return;
      button.id === "close-all" ? confirmClosing(chosen(), redraw) : act(chosen(), button.id, redraw);
    };
  }
}
