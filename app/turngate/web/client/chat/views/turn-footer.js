// Under a turn's last message: how it ended, and the buttons that copy, rate and repeat its answer.

import { copyButton, h, icon, iconButton, isSendKey, showText, textButton, textField } from "../dom.js";

export function turnFooterView(chat, messageElement) {
  const { labels } = chat;
  let row;
  const ending = h("p", { class: "ending", part: "ending" });
  const copy = copyButton(
    labels.copy,
    () => messageElement,
    () => row.answer,
  );
  const again = () => chat.regenerate(row.message.turnId);
  const regenerate = iconButton("retry", labels.regenerate, again, "retry");
  const retryButton = (onclick, ...content) =>
    h("button", { class: "button", part: "button retry", onclick }, content);
  const retry = retryButton(again, icon("retry"), labels.retry);
  const carryOn = retryButton(chat.carryOn, labels.carryOn);
  const thumbs = Object.entries({ up: labels.good, down: labels.bad }).map(([rating, label]) => [
    rating,
    iconButton("thumb", label, () => rate(rating), `rate ${rating}`),
  ]);
  const actions = h(
    "div",
    { class: "actions", part: "actions" },
    retry,
    carryOn,
    copy,
    thumbs.map(([, button]) => button),
    regenerate,
  );
  const element = h("div", { class: "turn-footer" }, ending, actions);
  let commentBox;

  async function rate(clicked) {
    const { turnId, feedback } = row.message;
    const rating = feedback?.rating === clicked ? null : clicked;
    commentBox?.remove();
    if ((await chat.attempt((session) => session.rate(turnId, rating))) && rating === "down") {
      commentBox = element.appendChild(commentView(chat, turnId));
      commentBox.firstChild.focus();
    }
  }

  function update(next) {
    row = next;
    element.hidden = row.ending === undefined;
    element.classList.toggle("latest", Boolean(row.isLatest));
    element.classList.toggle("failed", Boolean(row.failed));
    showText(ending, row.ending);
    copy.hidden = !row.answer;
    // Only the latest turn is repeated, because to repeat another drops all that came after it.
    // Nor is one that has acted: the model would forget a payment, and make it again.
    const repeatable = row.isLatest && !row.mustNotRepeat;
    retry.hidden = !repeatable || !row.ending;
    regenerate.hidden = !repeatable || Boolean(row.ending);
    carryOn.hidden = !row.mustNotRepeat || !row.ending;
    for (const [rating, button] of thumbs) {
      button.hidden = !row.answer || row.message.role !== "assistant" || !row.message.turnId;
      button.ariaPressed = String(row.message.feedback?.rating === rating);
    }
  }
  return { element, update };
}

function commentView(chat, turnId) {
  const { labels } = chat;
  const input = textField(labels.comment);
  const submit = async () => {
    const comment = input.value.trim() || undefined;
    if (!(await chat.attempt((session) => session.rate(turnId, "down", { comment })))) return;
    element.remove();
    chat.focusBox();
  };
  input.onkeydown = (event) => void (isSendKey(event) && submit());
  const element = h("div", { class: "comment" }, input, textButton(labels.sendComment, submit));
  return element;
}
