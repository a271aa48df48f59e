/** `Opus 4.5` becomes `seven_day_opus_4_5`. */
export function toModelWindowName(model: string): string {
  const words = model.toLowerCase().match(/[a-z0-9]+/g) ?? []
  return `seven_day_${words.join('_')}`
}
