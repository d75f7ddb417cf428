// Doubles a number. A higher temperature gets every third one wrong, and 7 is always an error.
module.exports = class {
  constructor(options) {
    this.config = options.config;
  }
  id() {
    return "doubler";
  }
  async callApi(prompt, { vars: { x } }) {
    if (x === 7) return { error: "overloaded" };
    const output = `It is ${2 * x + (this.config.temperature > 0 && x % 3 === 0)}`;
    return { output, cost: 0.25, tokenUsage: { prompt: x, completion: 3, total: x + 3 } };
  }
};
