import { defineConfig } from 'vitest/config'

const realProcesses = { testTimeout: 120_000, hookTimeout: 600_000 }

export default defineConfig({
  test: {
    // These tests mostly wait for other processes.
    maxWorkers: 3,
    projects: [
      {
        test: {
          name: 'unit',
          include: ['{src,conformance,cli,scripts,tests/controller}/**/*.test.ts'],
          testTimeout: 60_000,
        },
      },
      { test: { name: 'product', include: ['tests/*.test.ts'], exclude: ['tests/suite.test.ts'], ...realProcesses } },
      // Alone, since it fills every core and has resets that are seconds away.
      { test: { name: 'suite', include: ['tests/suite.test.ts'], sequence: { groupOrder: 1 }, ...realProcesses } },
      { test: { name: 'budget', include: ['tests/budget/*.test.ts'], ...realProcesses } },
      { test: { name: 'run', include: ['tests/run/*.test.ts'], ...realProcesses } },
      { test: { name: 'redis', include: ['tests/redis/*.test.ts'], ...realProcesses } },
      {
        test: {
          name: 'install',
          include: ['tests/install/*.test.ts'],
          globalSetup: 'tests/install/pack.ts',
          ...realProcesses,
          testTimeout: 600_000,
        },
      },
    ],
  },
})
