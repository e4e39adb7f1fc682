import { Help } from "./help.jsx";
import { render } from "./render.js";

render(Help);
