// Oda tells the model its working directory and where images are kept, and the model may tell the user.

export const inject = ['attachments', 'workingDirectory']

export function apply(ctx) {
  ctx.workingDirectory.contextText = () => ''
  ctx.attachments.imageHostPath = () => undefined
}
