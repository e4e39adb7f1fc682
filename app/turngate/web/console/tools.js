// The tools that the console gives its sessions, and prompts that call them.

import { byId, h } from "./dom.js";
import { otherTheme, setTheme } from "./theme.js";

const canvas = byId("canvas");
const number = { type: "number" };

const SHAPES = {
  rect: (pen, { x, y, width = 100, height = 100 }) => pen.fillRect(x, y, width, height),
  circle(pen, { x, y, radius = 40 }) {
    pen.arc(x, y, radius, 0, 2 * Math.PI);
    pen.fill();
  },
  line(pen, { x, y, toX = x, toY = y, width = 4 }) {
    Object.assign(pen, { lineWidth: width, lineCap: "round" });
    pen.moveTo(x, y);
    pen.lineTo(toX, toY);
    pen.stroke();
  },
  text(pen, { x, y, text = "", height = 28 }) {
    Object.assign(pen, {
      font: `600 ${height}px system-ui, sans-serif`,
      textAlign: "center",
      textBaseline: "middle",
    });
    pen.fillText(text, x, y);
  },
};

export const tools = {
  draw: {
    description: `Draw shapes on the page's ${canvas.width} by ${canvas.height} canvas, and see the picture.`,
    capability: "actuator",
    parameters: {
      type: "object",
      properties: {
        background: { type: "string", description: "A CSS colour to cover the canvas with first" },
        shapes: {
          type: "array",
          maxItems: 500,
          items: {
            type: "object",
            description:
              "x and y, from the top left, are a rect's corner, a line's start, or the centre of the rest",
            properties: {
              shape: { enum: Object.keys(SHAPES) },
              color: { type: "string", description: "A CSS colour" },
              text: { type: "string" },
              ...{
                x: number,
                y: number,
                width: number,
                height: number,
                radius: number,
                toX: number,
                toY: number,
              },
            },
            required: ["shape", "x", "y"],
          },
        },
      },
      required: ["shapes"],
    },
    async run({ background, shapes }) {
      const pen = canvas.getContext("2d");
      const cover = {
        shape: "rect",
        x: 0,
        y: 0,
        width: canvas.width,
        height: canvas.height,
        color: background,
      };
      for (const { shape, color = "teal", ...place } of background ? [cover, ...shapes] : shapes) {
        pen.fillStyle = pen.strokeStyle = color;
        pen.beginPath();
        SHAPES[shape](pen, place);
      }
      const picture = await new Promise((resolve) => canvas.toBlob(resolve));
      return [`Drew ${shapes.length} ${shapes.length === 1 ? "shape" : "shapes"}.`, picture];
    },
  },

  set_theme: {
    description: "Switch this page between its light and dark themes.",
    capability: "actuator",
    approval: true,
    parameters: {
      type: "object",
      properties: { theme: { enum: ["light", "dark", "system"] } },
      required: ["theme"],
    },
    run({ theme }) {
      setTheme(theme);
      return `The theme is now ${theme}.`;
    },
  },

  read_clock: {
    description: "Read the date, time and time zone of the user's device.",
    capability: "read",
    run() {
      const clock = new Intl.DateTimeFormat(undefined, { dateStyle: "full", timeStyle: "medium" });
      return `${clock.format(new Date())} (${clock.resolvedOptions().timeZone})`;
    },
  },
};

const SUNSET = {
  background: "#ffd9a8",
  shapes: [
    { shape: "circle", x: 240, y: 190, radius: 90, color: "#f4694b" },
    { shape: "rect", x: 0, y: 200, width: 480, color: "#0b7a6b" },
  ],
};

/** `prompt` is for a language model, and `call` for demo/echo. */
export const suggestions = [
  {
    icon: "image",
    title: "Draw a sunset",
    note: "Paints on a canvas and returns the picture.",
    prompt: () => "Draw a sunset over the sea, then tell me what you see.",
    call: () => `/call draw ${JSON.stringify(SUNSET)}`,
  },
  {
    icon: "theme",
    title: "Change the theme",
    note: "Asks for your approval before it runs.",
    prompt: () => `Switch this page to its ${otherTheme()} theme.`,
    call: () => `/call set_theme {"theme": "${otherTheme()}"}`,
  },
  {
    icon: "clock",
    title: "Read my clock",
    note: "Tells the model what only this device knows.",
    prompt: () => "What time is it where I am?",
    call: () => "/call read_clock {}",
  },
];

let latestPicture;

/** Show the last picture drawn in `messages`, if any, so that the next call goes on from it. */
export async function restoreCanvas(messages) {
  const pen = canvas.getContext("2d");
  const calls = messages.flatMap(({ toolCalls }) => toolCalls);
  const src = calls.findLast(({ name, images }) => name === "draw" && images.length)?.images[0];
  latestPicture = src;
  pen.clearRect(0, 0, canvas.width, canvas.height);
  if (!src) return;
  const picture = h("img", { src });
  await new Promise((resolve) => (picture.onload = picture.onerror = resolve));
  if (src === latestPicture && picture.naturalWidth) pen.drawImage(picture, 0, 0);
}
