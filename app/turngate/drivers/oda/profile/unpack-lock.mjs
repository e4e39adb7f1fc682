// Oda locks sessions with one small native addon. To load it, its single-file build would unpack the 80 MB
// of packages around it, and compare them all again at each start.

import fs from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'

const LOCK_ADDON = /\/@deepseek-ai\/node-addon-system-.*\/system\.node$/

export function apply() {
  const dlopen = process.dlopen.bind(process)
  process.dlopen = (module, path, ...flags) => {
    if (!LOCK_ADDON.test(path)) return dlopen(module, path, ...flags)
    const folder = fs.mkdtempSync(join(tmpdir(), 'addon-'))
    try {
      const copy = join(folder, 'system.node')
      fs.writeFileSync(copy, fs.readFileSync(path))
      return dlopen(module, copy, ...flags)
    } finally {
      fs.rmSync(folder, { recursive: true })
    }
  }
}
