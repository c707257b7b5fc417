// What has just happened, and what has gone wrong. A problem stays until it is dismissed or mended.

import { h } from "./dom.js";
import { iconButton } from "./icons.js";

const SAID_SECONDS = 5;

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

/** A later problem takes the place of one with the same `topic`. */
export function complain(words, { topic = words, retry, mild = false } = {}) {
  if (byTopic.get(topic)?.dataset.words === words && !retry) return;
  withdraw(topic);
  const again = () => (withdraw(topic), retry());
  const problem = h(
    mild ? "div.problem.mild" : "div.problem",
    { "data-words": words },
    h(
      "p",
      {},
      words.replace(/^[a-z]+(?= )/, (word) => word[0].toUpperCase() + word.slice(1)),
    ),
    retry && h("button", { type: "button", onclick: again }, "Try again"),
    iconButton("close", "Dismiss", { onclick: () => withdraw(topic) }),
  );
  byTopic.set(topic, problems.appendChild(problem));
}

/** News that is too long or too important to fade. */
export const tell = (words, topic) => complain(words, { topic, mild: true });

export function withdraw(topic) {
  byTopic.get(topic)?.remove();
  byTopic.delete(topic);
}

/** Run an action, and show what goes wrong in it. */
export async function attempt(action, options) {
  try {
    return await action();
  } catch (error) {
    if (error.name !== "AbortError") complain(error.message, options);
  }
}
