// What has just happened, and what has gone wrong. A notice goes when the person works on, unless it is still true.

import { h } from "./dom.js";
import { iconButton } from "./icons.js";

const SAID_SECONDS = 5;
const READING_SECONDS = 4;

/** For a problem that stays until it is mended or dismissed. */
export const LASTING = Infinity;

const said = h("p.said", { role: "status" });
const problems = h("div.problems", { role: "alert" });
const byTopic = new Map();
let fading;

export const notices = { said, problems };

export function say(words) {
  said.textContent = words;
  clearTimeout(fading);
  fading = setTimeout(() => (said.textContent = ""), 1000 * SAID_SECONDS);
}

/** A later notice takes the place of one with the same `topic`. It stays for `seconds`, even if the person works on. */
export function complain(words, { topic = words, retry, undo, mild = false, seconds = READING_SECONDS } = {}) {
  const old = byTopic.get(topic);
  if (old?.words === words && old.readBy === LASTING && !retry) return;
  withdraw(topic);
  const offer = (verb, run) => run && h("button", { type: "button", onclick: () => (withdraw(topic), run()) }, verb);
  const element = h(
    mild ? "div.problem.mild" : "div.problem",
    {},
    h(
      "p",
      {},
      words.replace(/^[a-z]+(?= )/, (word) => word[0].toUpperCase() + word.slice(1)),
    ),
    offer("Try again", retry),
    offer("Take back", undo),
    iconButton("close", "Dismiss", { onclick: () => withdraw(topic) }),
  );
  byTopic.set(topic, { element: problems.appendChild(element), words, readBy: Date.now() + 1000 * seconds });
}

/** An answer that is too long or too important to fade. */
export const tell = (words, topic, options) => complain(words, { topic, mild: true, seconds: 0, ...options });

/** News that nobody asked for, so it may come between two keys. */
export const announce = (words, topic) => complain(words, { topic, mild: true });

export function withdraw(topic) {
  byTopic.get(topic)?.element.remove();
  byTopic.delete(topic);
}

/** The person is working on, so the notices go as soon as there has been time to read them. */
export function moveOn() {
  for (const [topic, notice] of byTopic) {
    const [go, wait] = [() => byTopic.get(topic) === notice && withdraw(topic), notice.readBy - Date.now()];
    if (wait <= 0) go();
    else if (wait !== LASTING) setTimeout(go, wait);
  }
}

/** The options for the notice that the server does not answer. */
export const CONNECTION = { topic: "connection", seconds: LASTING };

/** Run an action, and show what goes wrong in it. */
export async function attempt(action, options) {
  try {
    return await action();
  } catch (error) {
    if (error.name !== "AbortError") complain(error.message, options);
  }
}
