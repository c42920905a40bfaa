// The shapes of the engine's answers. The structs in src/page say what each field means.

/**
 * @typedef {Record<string, string>} Settings
 * @typedef {{scenario: string, toml?: ?string, manifests?: string, settings: Settings}} Setup
 * @typedef {{severity: string, text: string, file: ?string, line: ?number}} Problem
 * @typedef {{task: number, name: string, is_culprit: boolean, is_missed: boolean, has_objective: boolean,
 *            levels: string[], figures: string[], main_cause: string}} Client
 * @typedef {{verdict: string, misses: string[], why: string[], unused_input: string[], clients: Client[]}} Standing
 * @typedef {{group: string, label: string, key: string, stops: string[], value: string}} Control
 * @typedef {{workload?: ?string, from: number, to: number}} Scene
 * @typedef {{title: ?string, about: ?string, standing: Standing, doubts: string[], controls: Control[],
 *            scenes: Scene[], html: string, command: string, toml: string, json: string, yaml: string,
 *            yaml_alone: ?{lacks: string[], verdict: ?string}}} Run
 * @typedef {{standing: Standing, settings: Settings, replay: ?Replay, html: string}} Watched
 *
 * @typedef {{from: number, to: number, tasks: string[], operations: Operation[], apf?: Apf, cpu?: Cpu}} Replay
 * @typedef {{task: number, arrived: number, ended: number, succeeded: boolean, causes: Record<string, number>}} Operation
 * @typedef {{instances: number, kinds: Kind[], requests: Request[], adjustments: Adjustment[]}} Apf
 * @typedef {{task: number, call: string, schema: string, level: string, flow: string, hand: number[]}} Kind
 * @typedef {{kind: number, operation: ?number, queue: ?number, seats: number, arrived: number, dispatched: ?number,
 *            ended: number, freed: number, ending: string, refused: boolean}} Request
 * @typedef {{nominal: number, limit: ?number, queues: number, queue_length: number}} Limits
 * @typedef {{at: number, levels: ?Record<string, Limits>}} Adjustment
 * @typedef {{workload: string, cores: number, gomaxprocs: number, period: number, quota: ?number, refills: number[],
 *            frames: Frame[]}} Cpu
 * @typedef {{at: number, quota_left: ?number, threads: Thread[], neighbours: number[], runnable: number, in_line: (?number)[]}} Frame
 * @typedef {{number: number, core: number, state: string, has_goroutine: boolean, operation: ?number}} Thread
 *
 * @typedef {{answer?: any, problems?: Problem[], progress?: number}} Message
 * @typedef {(question: string, signal: AbortSignal, onProgress: (done: number) => void) => Promise<Message>} Backend
 * @typedef {(question: object) => Promise<any>} Ask
 */

export {};
