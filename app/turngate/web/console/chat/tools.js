// The tools that the console gives its sessions.

import { count } from "../format.js";
import { setTheme } from "../theme.js";
import { canvas, takePen } from "./canvas.js";

const DIMENSIONS = ["x", "y", "width", "height", "radius", "toX", "toY"];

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
              ...Object.fromEntries(DIMENSIONS.map((name) => [name, { type: "number" }])),
            },
            required: ["shape", "x", "y"],
          },
        },
      },
      required: ["shapes"],
    },
    async run({ background, shapes }) {
      const pen = await takePen();
      const { width, height } = canvas;
      const cover = { shape: "rect", x: 0, y: 0, width, height, color: background };
      for (const { shape, color = "teal", ...place } of background ? [cover, ...shapes] : shapes) {
        pen.fillStyle = pen.strokeStyle = color;
        pen.beginPath();
        SHAPES[shape](pen, place);
      }
      const picture = await new Promise((resolve) => canvas.toBlob(resolve));
      return [`Drew ${count(shapes.length, "shape")}.`, picture];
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
